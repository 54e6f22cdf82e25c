import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tasks.etcd import rules
from tasks.etcd.health.observe import observe
from tasks.etcd.model import Answer, Detail, Endpoint, Member
from tasks.etcd.tasks import PROBE
from tasks.runtime.errors import BadInput
from tests.support.data import recorded

FEATURE = rules.feature_named("RequestWatchProgress")
GIB = 2**30
NEW, OLD, SILENT = "3.6.14", "3.5.12", None

VERSIONS = {
    **dict.fromkeys(["3.4.31", "3.4.99", "3.5.13", "3.7.0", "10.0.0", "v3.6.1"], True),
    **dict.fromkeys(["3.3.99", "3.4.30", "3.5.0", "3.5.12", "2.9.99"], False),
    **dict.fromkeys(["3.5.0-beta.1", "3.5.15-0", "3.5.13+007", "\n\f 3.6.1 \r"], True),
    **dict.fromkeys(["3.4.31-rc.1", "3.5.13-0", "3.6.1-00", "3.6.1-a.", "3.6.1\n"], False),
    **dict.fromkeys(["", "3.6", "3.6.1.0", "3.6.01", "V3.6.1", "3.6.\uff11"], False),
    f"3.6.{2**64 - 1}": True,
    f"3.6.{2**64}": False,
    f"3.6.1-0{2**64 - 1}": False,
    f"3.6.1-0{2**64}": True,
}
RECORDED = recorded(
    "cases/etcd-versions.json",
    lambda path: {repr(case[0]): case for case in json.loads(path.read_text()).items()},
)


def heard(*versions, url="https://a", **detail):
    """An endpoint after those answers, in order."""
    endpoint = Endpoint(url=url)
    for version in versions:
        if version is SILENT:
            endpoint = rules.after_silence(endpoint, "connection refused", 0)
        else:
            endpoint = rules.after_answer(
                endpoint, Answer(version=version, detail=Detail(**detail)), 0
            )
    return endpoint


def findings_for(endpoints, now, stale_after):
    return observe("main", endpoints, now, stale_after)


def found(*endpoints, now=0, stale_after=float("inf")):
    return {finding.code: finding for finding in findings_for(endpoints, now, stale_after)}


@pytest.mark.parametrize("case", [*VERSIONS.items(), *RECORDED])
def test_the_version_rule(case):
    version, expected = case
    assert FEATURE.supported_by(version) is expected


@given(st.tuples(st.integers(2, 4), st.integers(3, 7), st.integers(0, 40)))
def test_releases_follow_the_thresholds(release):
    expected = (3, 4, 31) <= release < (3, 5, 0) or release >= (3, 5, 13)
    assert FEATURE.supported_by(".".join(map(str, release))) is expected


def test_an_unknown_feature_lists_the_known_ones():
    with pytest.raises(BadInput, match=r"'Teleport' is not .* RequestWatchProgress"):
        rules.feature_named("Teleport")


@pytest.mark.parametrize(
    ("histories", "verdict", "boolean"),
    [
        ([], "unknown", False),
        ([[]], "unknown", False),
        ([[SILENT]], "unknown", False),
        ([[NEW], [NEW]], "supported", True),
        ([[NEW], [SILENT]], "unknown", True),
        ([[NEW, SILENT]], "unknown", True),
        ([[NEW], [OLD]], "unsupported", False),
        ([[SILENT], [OLD]], "unsupported", False),
        ([[NEW], [OLD, SILENT, SILENT]], "unsupported", False),
        ([[OLD, SILENT, NEW]], "supported", True),
        ([[NEW, OLD]], "unsupported", False),
        ([["", SILENT]], "unsupported", False),
    ],
)
def test_endpoints_add_up(histories, verdict, boolean):
    endpoints = [heard(*history) for history in histories]
    assert rules.cluster_support(FEATURE, endpoints) == verdict
    assert rules.supports(FEATURE, endpoints) is boolean


@given(st.lists(st.lists(st.sampled_from([NEW, OLD, SILENT, "?"]), max_size=3), min_size=1))
def test_any_verdict_but_supported_comes_with_a_problem(histories):
    endpoints = [heard(*history, url=f"http://{n}") for n, history in enumerate(histories)]
    findings = findings_for(endpoints, 0, 60)
    assert all(finding.action for finding in findings)
    if rules.cluster_support(FEATURE, endpoints) != "supported":
        assert findings[0].severity != "info"


def test_the_backoff_doubles_from_10_ms_to_15_s():
    delays = [PROBE.backoff.delay(failures) for failures in (*range(1, 14), 10_000)]
    assert delays == pytest.approx([0.01 * 2**n for n in range(11)] + [15] * 3)


@pytest.mark.parametrize(
    ("finding", "affected", "spared"),
    [
        ("data-inconsistency", "3.5.0 3.5.2", "3.4.45 3.5.3"),
        ("below-production-minimum", "3.3.27 3.4.21 3.5.5", "3.4.22 3.5.6"),
        ("defragmentation-corruption", "3.4.37 3.5.22 3.6.4", "3.4.38 3.5.23-k3s1 3.6.5"),
        ("end-of-life", "3.3.27 3.4.45", "3.5.0"),
        ("tls-handshake-exhaustion", "3.4.45 3.5.32 3.6.13 3.7.0", "3.5.33 3.6.14 3.7.1"),
        ("upgrade-prerequisite", "3.5.31 3.6.10", "3.5.32 3.6.11"),
        ("feature-unsupported", "3.5.12", "3.5.13"),
        ("unreadable-version", "3.6", "3.6.0"),
    ],
)
def test_findings_by_version(finding, affected, spared):
    assert all(finding in found(heard(version)) for version in affected.split())
    assert not any(finding in found(heard(version)) for version in spared.split())


def test_a_current_member_has_no_findings_and_plain_http_no_tls_advice():
    assert not found(heard(NEW, has_leader=True, db_bytes=GIB, quota_bytes=2 * GIB))
    assert not found(heard("3.6.13", url="http://a"))


@pytest.mark.parametrize(
    ("size", "quota", "expected"),
    [
        (79, 100, {}),
        (80, 100, {"near-quota": "warning"}),
        (95, 100, {"near-quota": "critical"}),
        (3 * GIB, None, {"near-quota": "warning"}),
        (3 * GIB, -1, {}),
        (GIB, 8 * GIB, {}),
        (GIB, 9 * GIB, {"quota-too-large": "info"}),
    ],
)
def test_size_against_quota(size, quota, expected):
    findings = found(heard(NEW, db_bytes=size, quota_bytes=quota))
    assert {name: finding.severity for name, finding in findings.items()} == expected


def test_members_that_disagree_are_reported_worst_first():
    findings = found(heard(NEW, cluster_id="1"), heard("3.7.1", url="https://b", cluster_id="2"))
    assert list(findings) == ["cluster-id-mismatch", "mixed-versions"]


def test_a_shared_finding_is_reported_once():
    (seen,) = observe("main", [heard("3.5.31", url=u) for u in ("http://a", "http://b")], 0, 60)
    assert seen.details["endpoints"] == ("http://a", "http://b")


def test_a_silent_endpoint_keeps_its_version_but_not_its_alarms():
    findings = found(heard(OLD, SILENT, alarms=["NOSPACE"]))
    assert {"no-answer", "feature-unsupported"} <= findings.keys()
    assert "alarm" not in findings


def test_a_member_is_called_unchecked_only_if_no_endpoint_could_be_it():
    members = [Member(id=name, name=name, client_urls=[f"https://{name}"]) for name in "ab"]
    first = heard(NEW, member_id="a", members=members)
    assert "https://b" in found(first)["unchecked-member"].message
    assert "unchecked-member" not in found(first, heard(NEW, url="https://c"))


def test_an_upgrade_is_followed_by_a_reminder_for_a_week():
    assert "restart-api-servers" in found(heard(OLD, SILENT, NEW, NEW), now=6 * 86400)
    assert not found(heard(OLD, NEW), now=8 * 86400)
    assert not found(heard("3.6.13", NEW))


def test_an_old_result_is_a_finding():
    assert "not-checked" in found(heard(NEW), now=61, stale_after=60)
