"""What a TLS key pair is good for. No message here repeats any of the key. No I/O."""

import base64
import hashlib
from dataclasses import dataclass

from tasks.runtime import hostnames
from tasks.runtime.errors import Refused
from tasks.runtime.objects import Object

SECRET_TYPE = "kubernetes.io/tls"
CHAIN_KEY = "tls.crt"
PRIVATE_KEY = "tls.key"


class BadCertificate(Refused):
    """Its message is a clause, such as "tls.crt holds no PEM certificate"."""


@dataclass(frozen=True)
class Certificate:
    """The first certificate of a chain. Names are in lower case, and times are Unix times."""

    dns_names: tuple[str, ...]
    addresses: tuple[str, ...]
    common_names: tuple[str, ...]  # clients ignore them, but proxies choose certificates by them
    not_before: float
    not_after: float

    def is_for(self, host: str) -> bool:
        """Whether a client accepts it for that host name."""
        return any(hostnames.covers_one_label(name, host) for name in self.dns_names)


# By a digest of the pair, so that no key stays in memory.
_read_before: dict[bytes, Certificate] = {}
_MOST_REMEMBERED = 20_000


def in_secret(secret: Object) -> Certificate:
    """The certificate of a Secret's key pair, as the API server returns it."""
    data = secret.get("data") or {}
    encoded = [data.get(key) or "" for key in (CHAIN_KEY, PRIVATE_KEY)]
    digest = hashlib.sha256(" ".join(encoded).encode()).digest()
    if not (found := _read_before.get(digest)):
        if len(_read_before) >= _MOST_REMEMBERED:
            _read_before.clear()
        found = _read_before[digest] = read_pair(*map(base64.b64decode, encoded))
    return found


def read_pair(chain: bytes, key: bytes) -> Certificate:
    # Imported late, here and below, so that commands which read no certificate start sooner.
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.serialization import load_pem_private_key
    from cryptography.x509 import load_pem_x509_certificate

    certificate = read_chain(chain)
    try:
        # Checking an RSA key's primes takes up to seconds, and this key is never used.
        private = load_pem_private_key(key, None, unsafe_skip_rsa_key_validation=True)
        matches = private.public_key() == load_pem_x509_certificate(chain).public_key()
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise BadCertificate(f"{PRIVATE_KEY} holds no unencrypted PEM private key") from None
    if not matches:
        raise BadCertificate(f"{PRIVATE_KEY} is not the key of the certificate in {CHAIN_KEY}")
    return certificate


def read_chain(pem: bytes, source: str = CHAIN_KEY) -> Certificate:
    """Also reads a bundle of CA certificates. `source` names it in the error."""
    from cryptography import x509

    try:
        leaf = x509.load_pem_x509_certificates(pem)[0]
        values = (extension.value for extension in leaf.extensions)
        names = [n for v in values if isinstance(v, x509.SubjectAlternativeName) for n in v]
        common = leaf.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)
        return Certificate(
            tuple(n.value.lower() for n in names if isinstance(n, x509.DNSName)),
            tuple(str(n.value) for n in names if isinstance(n, x509.IPAddress)),
            tuple(str(attribute.value).lower() for attribute in common),
            leaf.not_valid_before_utc.timestamp(),
            leaf.not_valid_after_utc.timestamp(),
        )
    except (
        ValueError,
        TypeError,
        x509.DuplicateExtension,
        x509.InvalidVersion,
        x509.UnsupportedGeneralNameType,
    ):
        raise BadCertificate(f"{source} holds no readable PEM certificate") from None
