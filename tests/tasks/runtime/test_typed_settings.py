"""Values that YAML or a habit would turn into something that nobody meant."""

import pytest

from tasks.runtime.errors import BadInput
from workers.systems import read_settings


@pytest.fixture
def read(tmp_path, monkeypatch):
    def read(text):
        (tmp_path / "kubetend.yaml").write_text(text)
        monkeypatch.setenv("KUBETEND_CONFIG", str(tmp_path / "kubetend.yaml"))
        return read_settings()

    return read


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("redis_password: 007123", "put it in quotes"),
        ("namespaces: ['*']", "to serve all, leave this out"),
        ("namespaces: [Shop]", "'Shop' is no namespace's name"),
        ("flower: {basic_auth: secret}", "write user:password"),
    ],
)
def test_they_are_refused(read, text, advice):
    with pytest.raises(BadInput, match=advice):
        read(text)


def test_a_namespace_named_twice_is_watched_once(read):
    assert read("namespaces: shop, billing, shop").scopes == ["shop", "billing"]


def test_digits_in_a_variable_stay_as_they_are(monkeypatch):
    monkeypatch.setenv("KUBETEND_REDIS_PASSWORD", "007123")
    assert read_settings().redis_password.get_secret_value() == "007123"
