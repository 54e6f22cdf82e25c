import pytest

from tasks.runtime.identity import Identity
from tasks.runtime.kube.credentials import Credentials

POD = "https://10.96.0.1:443"


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        (Identity("a", "x", "ca", "1"), Identity("b", "y", "proxy", "1"), True),
        (Identity("a", "x", "ca", "1"), Identity("a", "x", "ca", "2"), False),
        (Identity("a", "x", "ca", "1"), Identity("a", "renamed", "ca"), True),
        (Identity(POD, "", "ca", "1"), Identity("b", "x", "ca"), True),
        (Identity(POD, "", "ca", "1"), Identity(POD, "", "other"), None),
        (Identity("proxy/a", "x", "ca", "1"), Identity("proxy/b", "y", "ca"), None),
        (Identity("a", "x", "", "1"), Identity("b", "x", ""), None),
    ],
)
def test_the_uid_decides_and_else_only_an_equal_ca_can_show_one_cluster(one, other, same):
    assert one.is_same(other) is other.is_same(one) is same


@pytest.mark.parametrize("scheme", ["https://", ""])
def test_a_password_in_the_address_is_left_out(scheme):
    assert Credentials(f"{scheme}me:s3@cret@host:1/").identity.server == f"{scheme}host:1"
