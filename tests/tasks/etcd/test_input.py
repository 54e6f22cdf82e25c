import json
import os

import pytest
from cryptography.hazmat.primitives import serialization

from tasks.etcd.client.access import Access
from tasks.etcd.settings import Cluster, endpoint_url
from tasks.runtime.errors import BadInput
from tests.support.fleet import invoke
from workers.systems import read_settings


@pytest.mark.parametrize(
    ("text", "tls", "url"),
    [
        ("etcd:2379", False, "http://etcd:2379"),
        ("etcd", True, "https://etcd:2379"),
        ("http://etcd:1/", True, "http://etcd:1"),
        ("HTTPS://Etcd.Example", False, "https://etcd.example"),
        ("[::1]:2379", False, "http://[::1]:2379"),
    ],
)
def test_endpoints_have_one_spelling(text, tls, url):
    assert endpoint_url(text, tls=tls) == url


@pytest.mark.parametrize(
    "text",
    ["unix:///run/etcd", "ftp://a", "a:0", "a:70000", "a:b", "a/v3", "a?b", "::1", "[", ":1"],
)
def test_what_is_no_endpoint_is_refused(text):
    with pytest.raises(ValueError, match="is not an endpoint"):
        endpoint_url(text, tls=False)


def test_keys_hold_no_address_and_survive_reordering():
    urls = Cluster(name="main", endpoints=" etcd-0:1, etcd-1:1,http://etcd-0:1/,").urls
    assert urls == Cluster(name="main", endpoints=["etcd-1:1", "etcd-0:1"]).urls
    assert len(urls) == 2
    assert "etcd" not in "".join(urls)


@pytest.mark.parametrize(
    ("clusters", "message"),
    [
        ([{"endpoints": []}], r"clusters\[0\].endpoints"),
        ([{"endpoints": ["https://root:hunter2@a"]}], "holds a user or password"),
        ([{"name": "a/b"}], r"clusters\[0\].name"),
        ([{"cafile": "ca.crt"}], "Did you mean 'ca_file'"),
        ([{"key_file": "c.key"}], "needs its client certificate"),
        ([{"maintenance": {"window": "2am"}}], "such as 02:00-04:00"),
        ([{"maintenance": {"days": "sat, sunday"}}], "'sunday' is no day"),
        ([{"maintenance": {"days": None}}], "days: it is blank"),
        ([{"maintenance": {"days": " "}}], "days: it is blank"),
        ([{"maintenance": {"min_unused_size": "100MB"}}], "Write 100Mi"),
        ([{"user": "root"}], "one password"),
        ([{"password": "hunter2"}], "one password"),
        ([{}, {"endpoints": ["b:1"]}], "main appears in 2 clusters"),
        ([{}, {"name": "other"}], "http://a:1 appears in 2 clusters"),
    ],
)
def test_bad_settings(clusters, message):
    clusters = [{"name": "main", "endpoints": ["a:1"], **cluster} for cluster in clusters]
    with pytest.raises(BadInput, match=message) as error:
        read_settings({"etcd": {"clusters": clusters}})
    assert "hunter2" not in str(error.value)


def test_a_password_file_loses_only_its_line_end(tmp_path):
    (path := tmp_path / "password").write_bytes(b"\xef\xbb\xbf a b \r\n")
    access = Access.load(Cluster(name="main", endpoints="a:1", user="root", password_file=path))
    assert access.password == " a b "
    assert "a b" not in repr(access)


def test_bad_usage_exits_2_with_the_cause(certificates, dead_port, tmp_path):
    cert, key = certificates.client
    encrypted = tmp_path / "encrypted.key"
    encrypted.write_bytes(
        serialization.load_pem_private_key(key.read_bytes(), None).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.BestAvailableEncryption(b"phrase"),
        )
    )
    given = ["check", "--endpoint", f"127.0.0.1:{dead_port}"]
    for args, message in [
        (["check"], "--endpoint URL"),
        (["check", "--endpoint", ","], "no endpoint is given"),
        (["check", "--endpoint", "a:b"], "'a:b' is not an endpoint"),
        (["check", "--cacert", certificates.ca], "go with --endpoint"),
        (["check", "--cluster"], "goes with --endpoint"),
        ([*given, "--through-api-server"], "takes no cluster"),
        (["supports", "Teleport"], "Choose from: RequestWatchProgress"),
        ([*given, "main"], "not both"),
        ([*given, "--timeout", "0"], "above 0s"),
        ([*given, "--user", "root"], "has no password"),
        ([*given, "--cacert", tmp_path / "absent"], "Cannot read"),
        ([*given, "--cacert", key], "no valid PEM certificate"),
        ([*given, "--cert", cert, "--key", certificates.server[1]], "matching pair"),
        ([*given, "--cert", cert], "holds no PEM private key"),
        ([*given, "--cert", cert, "--key", encrypted], "is encrypted"),
    ]:
        result = invoke("etcd", *args)
        assert (result.exit_code, result.stdout) == (2, ""), args
        assert message in result.stderr


def test_configured_clusters_need_the_fleet_unless_standalone(impostor, dead_port, tmp_path):
    cluster = {"name": "main", "endpoints": [impostor().run("3.6.14").url]}
    (config := tmp_path / "settings.yaml").write_text(json.dumps({"etcd": {"clusters": [cluster]}}))
    env = {**os.environ, "ETCDCTL_ENDPOINTS": f"127.0.0.1:{dead_port}"}  # --config outranks it
    assert invoke("etcd", "check", "--config", config, env=env).exit_code == 3
    result = invoke("etcd", "check", "--config", config, "--standalone", env=env)
    assert result.exit_code == 0
    assert "main: RequestWatchProgress is supported" in result.stdout
    assert "Did you mean 'main'?" in invoke("etcd", "check", "mian", "--config", config).stderr
