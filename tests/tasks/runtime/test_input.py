"""Settings, documents and values, as people write them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tasks.runtime.config import documents
from tasks.runtime.errors import BadInput
from tasks.runtime.retry import Backoff
from tasks.runtime.values.clock import parse_duration
from tasks.runtime.values.quantity import format_bytes, parse_bytes
from tasks.runtime.values.text import printable
from tasks.volumes.settings import VolumesSettings
from workers.systems import read_settings

SETTINGS = "# für uns\n---\nsystems: [volumes]\nvolumes:\n  cooldown: 1h30m\nlog:\n---\n"
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


@pytest.fixture
def config(tmp_path, monkeypatch):
    path = tmp_path / "kubetend.yaml"
    monkeypatch.setenv("KUBETEND_CONFIG", str(path))
    return path


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_settings_file_reads_the_same_however_it_was_saved(config, encoding, newline):
    config.write_text(SETTINGS, encoding=encoding, newline=newline)
    settings = read_settings()
    assert (settings.systems, settings.section(VolumesSettings).cooldown) == (["volumes"], 5400)


@pytest.mark.parametrize(
    ("encoding", "line"), [("cp1252", 2), ("utf-16-be", 1), ("utf-16-le", 1), ("utf-32", 1)]
)
def test_any_other_encoding_is_refused_with_its_place(config, encoding, line):
    config.write_text(f"\n{SETTINGS}", encoding=encoding)
    with pytest.raises(BadInput, match=f"kubetend.yaml, line {line}: .* as UTF-8"):
        read_settings()


def test_values_read_as_in_kubectl():
    text = "a: &a {80: 1:30, on: 2024-01-01}\nb: {<<: *a, 'on': =}\n---\n\ufeffc: 0x10\n"
    first = {"a": {"80": "1:30", "on": "2024-01-01"}, "b": {"80": "1:30", "on": "="}}
    assert documents.parse(text, "f") == [first, {"c": 16}]


def test_flags_outrank_variables_which_outrank_the_file(config, monkeypatch):
    config.write_text("kube: {qps: 1, burst: 1, timeout: 1}\nkubeconfig: beside")
    monkeypatch.setenv("KUBETEND_KUBE__QPS", "2")
    monkeypatch.setenv("KUBETEND_KUBE__BURST", "2")
    monkeypatch.setenv("KUBETEND_NAMESPACES", "a, b")
    monkeypatch.setenv("KUBETEND_REDIS_PORT", "tcp://redis:6379")  # as Kubernetes sets it
    settings = read_settings({"kube": {"qps": 3}})
    assert (settings.kube.qps, settings.kube.burst, settings.kube.timeout) == (3, 2, 1)
    assert (settings.namespaces, settings.kubeconfig) == (["a", "b"], str(config.parent / "beside"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("volumes: {coldown: 1m}", "volumes.coldown: unknown key. Did you mean 'cooldown'"),
        ("redis_uri: redis://:hunter2@h", "Did you mean 'redis_url'"),
        ("redis_url: 'redis://:hunter2@h\nx: [", "not valid YAML"),
        ("systems: [volume]", "Did you mean 'volumes'"),
        ("volumes: {interval: soon}", "volumes.interval: 'soon' is not a duration"),
        ("kube:\n\tqps: 1", "line 2.*indent with spaces"),
        ("kube: {}\nkube: {}", "line 2.*'kube' appears twice"),
        ("- a", "does not hold settings"),
        ('{"systems": [', "not valid JSON"),
        (BOMB, "aliases expand too far"),
        ("a: &a [*a]", "aliases expand too far"),
        (f"a: &a {'x' * 20_000}\nb: [{'*a, ' * 5000}]", "line 2: its YAML aliases expand"),
        ("a: " + "[" * 500, "nests deeper"),
        ('{"a":' * 1010 + "1" + "}" * 1010, "nests deeper"),
        ("kube:\n  qps: !!bool hunter2", "line 2: .* no bool"),
        ("kube: !!int ''", "no int"),
        ("kube: !!set {a}", "!!set has no meaning"),
        ("kube: {{ .Values }}", "template"),
        ("kube:\n  qps: \x1b", "line 2: .*control characters"),
        ('"a\\nerror: forged": 1', r"a\\nerror: forged: unknown key"),
    ],
    ids=lambda value: value[:10],
)
def test_a_bad_settings_file_is_explained(config, text, message):
    config.write_text(text)
    with pytest.raises(BadInput, match=message) as caught:
        read_settings()
    assert "hunter2" not in str(caught.value)


def test_a_misspelt_variable_is_explained(monkeypatch):
    monkeypatch.setenv("KUBETEND_REDIS_URI", "x")
    with pytest.raises(BadInput, match="Did you mean KUBETEND_REDIS_URL"):
        read_settings()


def test_a_file_over_the_limit_is_refused(config):
    config.write_text("x" * 11)
    with pytest.raises(BadInput, match="larger than the limit"):
        documents.read_documents(config, limit=10)


@pytest.mark.parametrize(("text", "seconds"), [("90", 90), ("1m30s", 90), ("10ms", 0.01)])
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize(
    ("text", "count"),
    [("1024Mi", 2**30), ("1073741824", 2**30), ("1G", 10**9), ("1e3", 1000), ("1400m", 2)],
)
def test_quantities(text, count):
    assert parse_bytes(text) == count


@pytest.mark.parametrize("text", ["4GB", "4gi", "4 Gi", "4K", "-1Gi", "lots", "", "1_0", "NaN"])
def test_what_the_api_server_would_refuse_is_no_quantity(text):
    with pytest.raises(BadInput):
        parse_bytes(text)


@given(st.integers(1, 2**20), st.sampled_from([1, 1000, 2**20, 10**9, 2**40]))
def test_a_formatted_quantity_is_exact(count, unit):
    assert parse_bytes(format_bytes(count * unit)) == count * unit


@given(st.integers(1, 10**6))
def test_backoff_doubles_up_to_its_cap(failures):
    least = min(2 ** min(failures - 1, 20), 50)
    assert least <= Backoff(first=1, cap=60, jitter=0.2).delay(failures) <= least * 1.2


@given(st.text())
def test_printable_text_is_one_line_with_no_escape(text):
    shown = printable(text)
    assert len(shown.splitlines()) <= 1
    assert not {"\x1b", "\x9b", "\u202e"} & set(shown)
