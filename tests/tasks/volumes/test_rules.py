"""The pure rules, and the cases recorded from TiDB Operator's own tests."""

import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tasks.runtime.clock import format_time
from tasks.runtime.errors import Refused
from tasks.runtime.quantity import parse_bytes
from tasks.volumes.annotations import JobState, Want, as_annotations, job_of, wants_in
from tasks.volumes.modes.tidb_drive import DriveMode
from tasks.volumes.recreation import rules
from tasks.volumes.rules import Survey, make_plan
from tasks.volumes.settings import VolumesSettings
from tasks.volumes.tidb import layout, phases
from tests.support.data import recorded_cases
from workers.sandbox import samples


def claim(request, capacity=None, storage_class="old", vac=None, annotations=None, ordinal=0):
    spec = samples.claim_template("", request, storageClassName=storage_class)["spec"]
    status = {"phase": "Bound", "capacity": {"storage": capacity or request}}
    return {
        "metadata": {"name": f"data-db-{ordinal}", "annotations": annotations or {}},
        "spec": {**spec, "volumeAttributesClassName": vac},
        "status": {**status, "currentVolumeAttributesClassName": vac},
    }


def plan(claims, want, template="1Gi", expands=True):
    data = samples.claim_template("data", template, storageClassName="old")
    classes = {"provisioner": "csi", "allowVolumeExpansion": expands}
    survey = Survey(
        samples.stateful_set("ns", "db", data),
        claims,
        {0: {"metadata": {"name": "db-0"}}},
        dict.fromkeys(["old", "new", "actual-sc", "desired-sc"], classes),
        {name: {"driverName": "csi"} for name in ("old", "new", "vac-1", "vac-2", "desired-sc")},
    )
    return make_plan(survey, {"data": want})


@given(st.lists(st.integers(1, 9), min_size=1, max_size=4), st.integers(1, 9))
def test_no_plan_shrinks_a_claim_and_a_carried_out_plan_is_finished(sizes, target):
    def claims(sizes):
        return [claim(f"{size}Gi", ordinal=n) for n, size in enumerate(sizes)]

    want = Want(f"{target * 1024}Mi")
    if target < min(sizes):
        with pytest.raises(Refused, match="would shrink"):
            plan(claims(sizes), want)
        return
    assert [bool(c.patch) for c in plan(claims(sizes), want).changes] == [s < target for s in sizes]
    assert plan(claims([max(size, target) for size in sizes]), want, f"{target}Gi").finished


def test_claims_of_sets_with_similar_names_are_left_alone():
    names = ["data-db-0", "data-db-10", "data-db-01", "data-db-1-0", "data-db-old-0", "xdata-db-0"]
    claims = [{**claim("1Gi"), "metadata": {"name": name}} for name in names]
    assert [change.name for change in plan(claims, Want("2Gi")).changes] == names[:2]


def test_a_class_change_can_be_taken_back():
    (change,) = plan([claim("1Gi", vac="new")], Want(storage_class="old")).changes
    assert change.patch == {"volumeAttributesClassName": "old"}


def test_annotations_round_trip():
    wants = {"data": Want("2Gi", "gold"), "logs": Want(storage_class="fast")}
    assert wants_in({**as_annotations(wants), "other.io/data": "x"}) == wants


@pytest.mark.parametrize("text", ["", "[]", "{}", "nonsense", '{"v":1,"uid":"u"}'])
def test_a_mangled_job_annotation_is_no_job(text):
    assert (
        job_of({"metadata": {"uid": "u", "annotations": {"kubetend.io/volumes-job": text}}}) is None
    )


def test_a_job_annotation_that_was_copied_to_another_set_is_no_job():
    marks = JobState("stopped").metadata({"metadata": {"uid": "first"}})
    assert job_of({"metadata": {"uid": "first", **marks}}) == JobState("stopped")
    assert job_of({"metadata": {"uid": "second", **marks}}) is None


@pytest.mark.parametrize(
    ("metadata", "ours"),
    [
        ([{}, {}], True),
        ([{}], True),
        ([], False),
        ([{"deletionTimestamp": "now"}], False),
        ([{}, {"ownerReferences": [{"uid": "set"}]}], False),
        ([{"ownerReferences": [{"uid": "other", "controller": True}]}], False),
        ([{"uid": "unrecorded"}], False),
    ],
)
def test_whose_delete_it_was(metadata, ours):
    found = [{"metadata": {"uid": "pod", **each}} for each in metadata]
    assert rules.was_orphaned({"metadata": {"uid": "set"}}, ["pod"], found) == ours


@pytest.mark.parametrize(
    ("owner", "pending"), [(None, True), ("predecessor", True), ("successor", False)]
)
@pytest.mark.parametrize("kind", ["Pod", "PersistentVolumeClaim", "ControllerRevision"])
def test_adoption_covers_pods_claims_and_revisions(kind, owner, pending):
    def dependent(own_kind, name):
        uid = owner if own_kind == kind else "successor"
        references = [{"kind": "StatefulSet", "name": "db", "uid": uid, "controller": True}]
        return {"kind": own_kind, "metadata": {"name": name, "ownerReferences": uid and references}}

    live = {**samples.stateful_set("ns", "db"), "status": {"observedGeneration": 1}}
    live["metadata"]["uid"] = "successor"
    claims, pods = [dependent("PersistentVolumeClaim", "data-db-0")], {0: dependent("Pod", "db-0")}
    revisions = [dependent("ControllerRevision", "db-1")]
    assert bool(rules.adoption_pending(Survey(live, claims, pods, {}, {}), revisions)) == pending


def test_extra_volumes_inherit_the_classes_of_their_component():
    extras = [
        {"name": "a", "storageSize": "1Gi"},
        {"name": "b", "storageSize": 2, "storageClassName": "own"},
    ]
    tikv = {"storageClassName": "sc", "volumeAttributesClassName": "vac", "storageVolumes": extras}
    cluster, pointers = layout.with_wants({"spec": {"tikv": tikv}}, {"tikv": Want("9Gi")})
    assert pointers == {"/spec/tikv/requests": {"storage": "9Gi"}}
    assert layout.wants_of(cluster, "tikv") == {
        "tikv": Want("9Gi", "vac", "sc"),
        "tikv-a": Want("1Gi", "vac", "sc"),
        "tikv-b": Want("2", "vac", "own"),
    }


# TiDB Operator's cases. Two groups do not apply: we have one path with or without an attributes
# class (uses_vac_path), and we find pods by the StatefulSet's own selector (selector).

DEPARTURES = {
    "phase/revisions-equal": ("Preparing", "real capacity outranks the annotations"),
    "modify_step/delegate-busy": ("20Gi", "no cloud delegate: size and class go in one patch"),
    "vac_differs/removed": (False, "Kubernetes refuses to unset an applied class"),
    "skip_eviction/no-annotation-modifying": (False, "its real size is not changing"),
}


def change_for(case):
    pvc, desired = case["pvc"], case["desired"]
    now = format_time(time.time())
    marks = {k: v.replace("$NOW", now) for k, v in pvc.get("annotations", {}).items()}
    # Where their delegate had applied a class, our attributes class of that name has.
    applied = marks.get(f"{phases.STATUS}storage-class", "old")
    vac = pvc.get("vac") or (None if applied == "old" else applied)
    size = pvc.get("request") or pvc["size"]
    found = claim(size, pvc.get("capacity"), vac=vac, annotations=marks)
    want = Want(desired["size"], desired.get("vac"), desired.get("class"))
    return plan([found], want, expands=case.get("allow_expansion", True)).changes[0], want


def is_synced(templates, desired):
    def wants(side):
        return [
            {"name": n, "storageSize": v["size"], "volumeAttributesClassName": v["vac"]}
            for n, v in side.items()
        ]

    spec = {"tidb": {"storageVolumes": wants(desired)}}
    cluster = {"metadata": {"annotations": {layout.MODE: "drive"}}, "spec": spec}
    made = [
        samples.claim_template(f"tidb-{name}", v["size"], volumeAttributesClassName=v["vac"])
        for name, v in templates.items()
    ]
    survey = Survey(samples.stateful_set("ns", "db", *made), [], {}, {}, {})
    mode = DriveMode(None, VolumesSettings(), survey.stateful_set, cluster, "tidb")
    try:
        mode.check(survey)
    except Refused:
        return {"synced": False, "error": True}
    return {"synced": not make_plan(survey, mode.wants).edits, "error": False}


def phase(given, expected):
    if given["desired"] is None:
        ours = is_synced({"data": {"size": "1Gi", "vac": None}}, {})["error"] and "CannotModify"
        return ours, expected["phase"]
    try:
        change, _ = change_for(given)
    except Refused:
        return "CannotModify", expected["phase"]
    cooldown = given["delegate_cooldown_s"] and 60
    marks = change.claim["metadata"]["annotations"]
    if cooldown and marks.get(f"{phases.STATUS}storage-class") == "new":
        cooldown = 0  # this case is about the annotations, not about the time
    return phases.phase_of(change, cooldown, time.time()), expected["phase"]


def modify_step(given, expected):
    change, want = change_for(given)
    marks = dict(change.claim["metadata"]["annotations"])
    marks |= phases.marks_at_end(change.claim) if given["pvc"]["capacity"] == want.size else {}
    if change.patch and not marks:
        marks = phases.marks_at_start(change, want, 0)
        del marks[phases.CHANGED_AT]
    assert marks == expected["pvc"]["annotations"]
    sent = (change.claim["spec"] | change.patch)["resources"]["requests"]["storage"]
    return sent, expected["pvc"]["request"]


def vac_apply(given, expected):
    change, _ = change_for(given)
    spec = change.claim["spec"] | change.patch
    ours = {
        "size": spec["resources"]["requests"]["storage"],
        "vac": spec["volumeAttributesClassName"],
    }
    return ours, expected["pvc"]


def status(given, expected):
    def finished(claims):
        found = [
            claim(c["capacity"], storage_class=c["class"], ordinal=n) for n, c in enumerate(claims)
        ]
        want = Want(given["desired"]["size"], storage_class=given["desired"]["class"])
        return sum(change.finished for change in plan(found, want).changes)

    ours = {name: finished(claims) for name, claims in given["claims"].items()}
    return ours, {name: volume["modifiedCount"] for name, volume in expected.items()}


def skip_eviction(given, expected):
    (step,) = plan([claim(given["capacity"])], Want(given["desired_size"], "vac-1")).steps
    assert step.unsent[0].size == parse_bytes(given["desired_size"])
    return not step.needs_eviction, expected["skip"]


JUDGES = {
    "phase": phase,
    "modify_step": modify_step,
    "vac_differs": lambda given, expected: (
        bool(change_for(given)[0].patch),
        expected["needs_update"],
    ),
    "vac_apply": vac_apply,
    "vac_template_synced": lambda given, expected: (is_synced(**given), expected),
    "status": status,
    "skip_eviction": skip_eviction,
}


@pytest.mark.parametrize("case", recorded_cases("volumes", JUDGES))
def test_the_operators_cases(case):
    ours, theirs = JUDGES[case["group"]](case["input"], case["expected"])
    departure, why = DEPARTURES.get(case["id"], (theirs, None))
    assert ours == departure, why
    assert (ours != theirs) == bool(why)
