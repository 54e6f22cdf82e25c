"""etcd's part of `kubetend check`, and of `kubetend findings`."""

import json

from tests.support.fleet import invoke


def checked(fleet):
    result = fleet.invoke("check", "etcd", "-A", "-ojson")
    report = json.loads(result.stdout)
    return report["findings"], [gap["what"] for gap in report["notChecked"]]


def test_configured_clusters_are_asked(make_fleet, plain):
    found, _ = checked(make_fleet(etcd={"clusters": [{"name": "a", "endpoints": [plain.url]}]}))
    assert ("etcd/a", "end-of-life") in {(each["subject"], each["code"]) for each in found}


def test_with_none_it_asks_the_api_server_and_says_what_that_hides(make_fleet):
    found, (hidden, requests) = checked(make_fleet())
    assert (found, "alarms" in hidden, requests) == ([], True, "Failing and slow requests")


def test_files_are_no_pass():
    result = invoke("check", "etcd", "-f-", stdin="{kind: Namespace, metadata: {name: a}}")
    assert (result.exit_code, "Files do not show it" in result.stdout) == (1, True)


def test_a_fleet_with_no_cluster_does_not_claim_to_have_checked(make_fleet):
    shown = make_fleet(systems=["etcd"]).invoke("findings", "etcd").stdout
    assert "Not checked:\n  etcd: Everything. No cluster is configured." in shown
    assert "Checked: etcd" not in shown
