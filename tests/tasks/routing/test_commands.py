"""The commands on dumps. No cluster is configured, and Redis's port refuses connections."""

import json

import pytest
import yaml

from tasks.routing.settings import RoutingSettings
from tests.support.fleet import invoke
from tests.tasks.routing.objects import (
    as_list,
    endpoint,
    endpoint_slice,
    node,
    run,
    service,
    three_nodes,
)

CLUSTER = [
    *three_nodes(),
    service(internalTrafficPolicy="Local"),
    endpoint_slice(endpoint(1, "a"), endpoint(2, "b", "unready")),
    service("idle"),
    endpoint_slice(owner="idle"),
    service("idle", "lab"),
    endpoint_slice(owner="idle", namespace="lab"),
    service("old", "attic"),
    endpoint_slice(endpoint(3, state="draining"), owner="old", namespace="attic"),
    service("db", "data", clusterIP="None"),
]


def routing(*args, objects=CLUSTER):
    return run(objects, *args)


@pytest.mark.parametrize(
    "name", ["web", "shop/web", "svc/web", "web.shop.svc.cluster.local", "web.shop:80", "web:http"]
)
def test_explain_groups_nodes_and_gives_every_reason(name):
    result = routing("explain", name)
    assert result.exit_code == 0
    assert result.stdout.splitlines()[:12] == [
        "shop/web is a ClusterIP Service with 1 port.",
        "",
        "Port http 80/TCP, IPv4",
        "  To the cluster IP 10.96.0.10:80 (internalTrafficPolicy: Local)",
        "    On b and c: dropped, so clients time out",
        "      Why: The policy is Local and the node has no usable endpoint, though some exist "
        "elsewhere.",
        "      Left out, not ready: 10.1.0.2:8080 (on b)",
        "      Left out, on another node: 10.1.0.1:8080 (on a)",
        "    On a (zone-a): forwarded to",
        "        10.1.0.1:8080 (on a)",
        "      Why: The Local policy uses the ready endpoints on the node itself.",
        "      Left out, not ready: 10.1.0.2:8080 (on b)",
    ]
    assert "Guessed from kubelet versions" in result.stdout


def test_explain_for_one_node():
    answer = json.loads(routing("explain", "web", "--node", "c", "-o", "json").stdout)
    assert [(g["nodes"], g["action"]) for g in answer["ports"][0]["internal"]] == [(["c"], "drop")]


def test_explain_says_why_a_service_is_not_proxied():
    assert "it is headless" in routing("explain", "db").stdout


def test_explain_accounts_for_slices_that_are_passed_over():
    other = endpoint_slice(endpoint("fd00::1"), name="six", addressType="IPv6")
    text = routing("explain", "web", objects=[*CLUSTER, other]).stdout
    assert "Never used: fd00::1. Slice six holds IPv6 addresses, not IPv4." in text


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["explain", "wbe"], "Did you mean 'web'?"),
        (["explain", "web.shop:81"], "has no port '81'. Use 80"),
        (["explain", "10.96.0.10"], "share the address"),
        (["what-if", "--lose-zone", "zone-x"], "There is no zone 'zone-x'"),
        (["what-if", "--lose-node", "x"], "There is no node 'x'"),
        (["reach"], "The dump has no Pods"),
        (["explain", "idle"], "in lab and shop. Choose one with -n"),
        (["explain", "shop/web", "-n", "lab"], "Give only one"),
        (["explain", "web", "--node", "z"], "There is no node 'z'"),
        (["audit", "-n", "shoop"], "Did you mean 'shop'?"),
        (["audit", "--last"], "omit -f"),
        (["table", "--proxy-version", "latest"], "write one like 1.34"),
    ],
)
def test_mistakes_exit_2_with_advice(args, words):
    result = routing(*args)
    assert (result.exit_code, result.stdout) == (2, "")
    assert words in result.stderr


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        ("", 1),
        ("--fail-on never", 0),
        ("-n attic", 0),
        ("-n attic --fail-on warning", 1),
        ("-n lab --fail-on warning", 0),
        ("-n lab --fail-on info", 1),
        ("-n data --fail-on info", 0),
    ],
)
def test_fail_on_sets_the_status(flags, status):
    assert routing("audit", *flags.split()).exit_code == status


def test_the_worst_comes_first_and_the_text_ends_with_what_was_not_checked():
    lines = routing("audit").stdout.splitlines()
    assert lines[2].startswith("error     routing  internal-local-drop  service/shop/web")
    assert lines[-4:-1] == ["1 error, 1 warning, 2 info. Checked: 5 Services.", "", "Not checked:"]


def test_check_finds_what_the_audit_finds():
    checked = invoke("check", "routing", "-f-", "-ojson", stdin=json.dumps(as_list(CLUSTER)))
    audited = json.loads(routing("audit", "-ojson").stdout)
    assert checked.exit_code == 1
    assert json.loads(checked.stdout) == {key: audited[key] for key in ("findings", "notChecked")}


def test_the_table_is_one_list_however_it_is_batched(monkeypatch):
    monkeypatch.setattr("workers.cli.routing.output._ROWS_AT_ONCE", 5)
    rows = json.loads(routing("table", "-o", "json").stdout)
    assert rows == yaml.safe_load(routing("table", "-o", "yaml").stdout)
    assert len(rows) == 12
    assert (rows[-1]["internal"]["action"], rows[-1]["external"]) == ("drop", None)
    assert json.loads(routing("table", "-n", "data", "-o", "json").stdout) == []
    shown = routing("table", "-n", "attic", "--node", "b").stdout.splitlines()[1].split()
    assert shown == ["attic", "old", "http", "IPv4", "b", "10.1.0.3:8080", "terminating", "-"]


@pytest.mark.parametrize("command", [["explain", "web"], ["audit"], ["table"]])
def test_names_cannot_steer_the_terminal(command):
    text = routing(*command, objects=[*CLUSTER, node("\x1b]0;x\x07")]).stdout
    assert "\\x1b]0;x\\x07" in text
    assert "\x1b" not in text


@pytest.mark.parametrize("written", ["1.30", '"1.30"', "v1.30.2"])
def test_the_version_setting_survives_yaml(written):
    assert RoutingSettings(proxy_version=yaml.safe_load(written)).proxy_minor == 30
