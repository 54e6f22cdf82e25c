"""What a TLS key pair is good for. No message here repeats any of the key. No I/O.

Proxies and controllers read certificates with Go, which accepts much that `cryptography` rejects
in parts that do not matter here. So the few fields that do are taken from the DER directly.
"""

import base64
import hashlib
import re
from dataclasses import dataclass
from datetime import datetime
from ipaddress import ip_address
from typing import NamedTuple

from tasks.runtime.errors import Refused
from tasks.runtime.values import hostnames
from tasks.runtime.values.objects import Object

SECRET_TYPE = "kubernetes.io/tls"
CHAIN_KEY = "tls.crt"
PRIVATE_KEY = "tls.key"

_PEM_BODY = re.compile(
    rb"^-----BEGIN (.+)-----[ \t]*\r?\n([^-]*\n)-----END \1-----[ \t]*(\r?\n|\Z)", re.MULTILINE
)
# DER tags, and the object identifiers of the common name and the subject's alternative names.
_VERSION, _EXTENSIONS, _DNS_NAME, _ADDRESS, _UTC_TIME = 0xA0, 0xA3, 0x82, 0x87, 0x17
_ENCODINGS = {0x14: "latin-1", 0x1E: "utf-16-be"}
_COMMON_NAME, _ALTERNATIVE_NAMES = b"\x55\x04\x03", b"\x55\x1d\x11"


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
    # Imported late, so that commands which read no certificate start sooner.
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.serialization import (
        load_der_private_key,
        load_der_public_key,
    )

    certificate, public = _leaf(chain, CHAIN_KEY)
    try:
        der = _first_block(key, rb"([A-Z0-9]+ )*PRIVATE KEY")
        # Checking an RSA key's primes takes up to seconds, and this key is never used.
        private = load_der_private_key(der, None, unsafe_skip_rsa_key_validation=True)
        matches = private.public_key() == load_der_public_key(public)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise BadCertificate(f"{PRIVATE_KEY} holds no unencrypted PEM private key") from None
    if not matches:
        raise BadCertificate(f"{PRIVATE_KEY} is not the key of the certificate in {CHAIN_KEY}")
    return certificate


def read_chain(pem: bytes, source: str = CHAIN_KEY) -> Certificate:
    """Also reads a bundle of CA certificates. `source` names it in the error."""
    return _leaf(pem, source)[0]


class _Value(NamedTuple):
    tag: int
    content: bytes
    der: bytes

    def parts(self) -> list["_Value"]:
        return _values(self.content)


def _leaf(pem: bytes, source: str) -> tuple[Certificate, bytes]:
    """The first certificate and its public key, as RFC 5280, section 4.1, lays them out."""
    try:
        [whole] = _values(_first_block(pem, b"CERTIFICATE"))
        signed, _algorithm, _signature = whole.parts()
        fields = [each for each in signed.parts() if each.tag != _VERSION]
        _serial, _algorithm, _issuer, validity, subject, public, *optional = fields
        lists = (each.parts()[0] for each in optional if each.tag == _EXTENSIONS)
        extensions = [each.parts() for found in lists for each in found.parts()]
        if len({each[0] for each in extensions}) < len(extensions):
            raise ValueError("an extension is repeated")
        alternative = (each[-1] for each in extensions if each[0].content == _ALTERNATIVE_NAMES)
        names = [name for each in alternative for name in each.parts()[0].parts()]
        attributes = (each.parts() for group in subject.parts() for each in group.parts())
        common = (each[1] for each in attributes if each[0].content == _COMMON_NAME)
        not_before, not_after = map(_time, validity.parts())
        return Certificate(
            tuple(n.content.decode("ascii").lower() for n in names if n.tag == _DNS_NAME),
            tuple(str(ip_address(n.content)) for n in names if n.tag == _ADDRESS),
            tuple(n.content.decode(_ENCODINGS.get(n.tag, "utf-8")).lower() for n in common),
            not_before,
            not_after,
        ), public.der
    except (ValueError, IndexError):
        raise BadCertificate(f"{source} holds no readable PEM certificate") from None


def _first_block(pem: bytes, label: bytes) -> bytes:
    """Go skips a block that is malformed, and would then serve names that were never checked."""
    start = re.search(rb"-----BEGIN %s-----" % label, pem)
    if not (block := start and _PEM_BODY.match(pem, start.start())):
        raise ValueError("no block")
    text = block[2].translate(None, b" \t\r\n")
    der = base64.b64decode(text, validate=True)
    if len(base64.b64encode(der)) != len(text):
        raise ValueError("wrong padding")
    return der


def _values(der: bytes) -> list[_Value]:
    found, start = [], 0
    while start < len(der):
        length, content = der[start + 1], start + 2
        if length > 0x7F:  # the number of bytes that hold the length
            content += length - 0x80
            length = int.from_bytes(der[start + 2 : content])
        if (end := content + length) > len(der):
            raise ValueError("cut short")
        found.append(_Value(der[start], der[content:end], der[start:end]))
        start = end
    return found


def _time(value: _Value) -> float:
    text = value.content.decode()
    if value.tag == _UTC_TIME:
        text = ("19" if text >= "50" else "20") + text
    return datetime.fromisoformat(f"{text[:8]}T{text[8:]}").timestamp()
