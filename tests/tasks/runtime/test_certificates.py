import time

import pytest
import trustme

from tasks.runtime.certificates import BadCertificate, in_secret, read_pair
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
