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
        ("systems: []", "systems: it is empty"),
        ("systems:\n# - etcd", "systems: it is blank"),
        ("namespaces:\n# - shop", "namespaces: it is blank"),
        ("namespaces: ''", "namespaces: it is blank"),
        ("namespaces: ' , '", "namespaces: it is blank"),
        ("silences: [{code: paused, subjects: }]", "subjects: it is blank"),
        ("", "is empty"),
        ("---\n# systems: [etcd]", "is empty"),
        ("volumes: {usage: {prometheus_url: 'http://p', prometheus_token_file: t}}", "https://"),
        ("flower: {basic_auth: secret}", "write user:password"),
    ],
)
def test_they_are_refused(read, text, advice):
    with pytest.raises(BadInput, match=advice):
        read(text)


@pytest.mark.parametrize(
    ("variable", "value", "advice"),
    [
        ("KUBETEND_VOLUME__KEEP_TEMPLATE", "true", "Did you mean 'VOLUMES'"),
        ("kubetend_storage__keep_template", "true", "no section STORAGE"),
        ("KUBETEND_REDIS__URL", "redis://a", "no section REDIS"),
        ("KUBETEND_NAMESPACES", "", "blank"),
        ("KUBETEND_SYSTEMS", "", "blank"),
        ("KUBETEND_SYSTEMS", "[]", "empty"),
        ("KUBETEND_CONFIG", "", "blank"),
    ],
)
def test_variables_that_would_be_ignored_are_refused(monkeypatch, variable, value, advice):
    monkeypatch.setenv(variable, value)
    with pytest.raises(BadInput, match=advice):
        read_settings()


def test_what_plainly_means_all_still_does(read, monkeypatch):
    monkeypatch.setenv("KUBETEND_A__B_SERVICE_HOST", "10.96.0.9")  # of the Service kubetend-a--b
    assert read("{}").scopes == read("namespaces: []").scopes == [None]
    monkeypatch.setenv("KUBETEND_NAMESPACES", "[]")
    assert read("namespaces: [shop]").scopes == [None]


def test_a_namespace_named_twice_is_watched_once(read):
    assert read("namespaces: shop, billing, shop").scopes == ["shop", "billing"]


def test_digits_in_a_variable_stay_as_they_are(monkeypatch):
    monkeypatch.setenv("KUBETEND_REDIS_PASSWORD", "007123")
    assert read_settings().redis_password.get_secret_value() == "007123"
