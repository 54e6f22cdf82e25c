import ssl
import time
from datetime import UTC, datetime

import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from tasks.runtime.values.certificates import BadCertificate, in_secret, read_pair
from tests.support.certificates import pair, secret_body

CHAIN, KEY = pair("shop.example")


@pytest.mark.parametrize("key_type", trustme.KeyType)
def test_a_pair_tells_its_names_and_its_end(key_type):
    made = pair("Shop.example", "*.a.example", "192.0.2.1", common_name="Shop", key_type=key_type)
    found = in_secret(secret_body(*made))
    assert found.dns_names == ("shop.example", "*.a.example")
    assert (found.addresses, found.common_names) == (("192.0.2.1",), ("shop",))
    assert found.not_after == pytest.approx(time.time() + 90 * 86400, abs=3600)
    hosts = ["shop.example", "x.a.example", "*.a.example", "a.example", "y.x.a.example", "shop"]
    assert [host for host in hosts if found.is_for(host)] == hosts[:3]


def test_line_endings_and_text_around_the_blocks_do_not_matter():
    saved = (b"Bag Attributes\r\n" + pem.replace(b"\n", b"\r\n") for pem in (CHAIN, KEY))
    assert read_pair(*saved) == read_pair(CHAIN, KEY)


def issued(*extensions, swap=(b"", b"")):
    """For KEY, with extensions as raw DER. No signature is checked, so bytes can be swapped."""
    key = serialization.load_pem_private_key(KEY, None)
    name = x509.Name.from_rfc4514_string("CN=x.shop.example,L=USA")
    start, end = datetime(1960, 1, 1, tzinfo=UTC), datetime(2060, 1, 1, tzinfo=UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, start, end)
    for oid, value in extensions:
        raw = x509.UnrecognizedExtension(x509.ObjectIdentifier(oid), value)
        builder = builder.add_extension(raw, critical=True)
    der = builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.DER)
    assert swap[0] in der
    return ssl.DER_cert_to_PEM_cert(der.replace(*swap)).encode()


NAMES = ("2.5.29.17", b"\x30\x0e\x82\x0cshop.example")
# Go's tls.X509KeyPair accepts each of these.
ODD_PAIRS = {
    "empty issuer names": (issued(NAMES, ("2.5.29.18", b"\x30\x00")), KEY),
    "broken timestamps": (issued(NAMES, ("1.3.6.1.4.1.11129.2.4.2", b"\x04\x01x")), KEY),
    "an X.400 name": (issued(("2.5.29.17", b"\x30\x10\xa3\x00\x82\x0cshop.example")), KEY),
    "a default spelt out": (issued(NAMES, swap=(b"\x11\x01\x01\xff", b"\x11\x01\x01\x00")), KEY),
    "an unprintable star": (issued(NAMES, swap=(b"\x0c\x0ex.shop", b"\x13\x0e*.shop")), KEY),
    "a long country": (issued(NAMES, swap=(b"\x55\x04\x07", b"\x55\x04\x06")), KEY),
    "a broken intermediate": (issued(NAMES) + ssl.DER_cert_to_PEM_cert(b"junk").encode(), KEY),
    "a mislabelled key": (issued(NAMES), KEY.replace(b" EC PRIVATE", b" PRIVATE")),
    "both in both": (KEY + issued(NAMES), issued(NAMES) + KEY),
}


@pytest.mark.parametrize("name", ODD_PAIRS)
def test_what_go_accepts_is_accepted(name):
    found = read_pair(*ODD_PAIRS[name])
    assert (found.dns_names, found.common_names[0][1:]) == (("shop.example",), ".shop.example")
    assert (found.not_before, found.not_after) == (-315619200, 2840140800)


@pytest.mark.parametrize(
    "first",
    [b" " + CHAIN, CHAIN.replace(b"\n-----END", b"====\n-----END"), CHAIN.rstrip() + b"x\n"],
    ids=["indented", "padded", "text after the end"],
)
def test_a_certificate_that_go_would_skip_does_not_stand_for_the_next(first):
    with pytest.raises(BadCertificate):
        read_pair(first + issued(NAMES), KEY)


@pytest.mark.parametrize(
    ("chain", "key", "cause"),
    [
        (b"", KEY, "tls.crt holds no"),
        (KEY, KEY, "tls.crt holds no"),
        (CHAIN[:200] + CHAIN[265:], KEY, "tls.crt holds no"),
        (CHAIN, b"", "tls.key holds no"),
        (CHAIN, CHAIN, "tls.key holds no"),
        (CHAIN, pair("shop.example")[1], "not the key of"),
    ],
    ids=["no chain", "key as chain", "cut chain", "no key", "chain as key", "another key"],
)
def test_a_broken_pair_is_refused_with_its_cause(chain, key, cause):
    with pytest.raises(BadCertificate, match=cause) as caught:
        read_pair(chain, key)
    assert caught.value.__cause__ is None
