"""The cases recorded from TiDB Operator's own tests, put to drive mode.

Each judge translates a case's input, never looking at what is expected, and returns our answer in
the case's terms. Two groups do not apply: we have one path with or without an attributes class
(uses_vac_path), and we find pods by the StatefulSet's own selector (selector).
"""

import time

import pytest

from tasks.runtime.errors import Refused
from tasks.runtime.values.clock import format_time
from tasks.volumes.annotations import Want
from tasks.volumes.rules import Survey
from tasks.volumes.settings import VolumesSettings
from tasks.volumes.tidb import layout, phases
from tasks.volumes.workloads.tidb import TidbComponent
from tests.support.data import recorded_cases
from tests.tasks.volumes.objects import claim
from workers.sandbox import samples

# Where we differ on purpose: the fields of our answer that do, and why.
DEPARTURES = {
    "phase/revisions-equal": (
        {"phase": "Pending"},
        "real capacity outranks the annotations, so it must still grow, after the cooldown",
    ),
    "modify_step/delegate-busy": (
        {"request": "20Gi"},
        "there is no cloud delegate to wait for: size and class go in one patch",
    ),
    "modify_step/delegate-done": (
        {"revision": "2"},
        "we write a revision only with its patch, so a patch still to be sent gets a new one",
    ),
    "vac_differs/removed": (
        {"needs_update": False},
        "Kubernetes refuses to unset an applied class",
    ),
}
CLASSES = ("old", "new", "actual-sc", "desired-sc", "vac-1", "vac-2")


def plan(templates, wants, claims=(), expands=True):
    """The plan for component tidb of cluster db. `templates` maps a name to (size, class, vac)."""
    volumes = [
        {
            "name": name,
            "storageSize": w.size,
            "volumeAttributesClassName": w.attributes_class,
            "storageClassName": w.storage_class,
        }
        for name, w in wants.items()
    ]
    cluster = {
        "metadata": {"annotations": {layout.MODE: "drive"}},
        "spec": {"tidb": {"storageVolumes": volumes}},
    }
    made = [
        samples.claim_template(
            f"tidb-{name}", size, storageClassName=sc, volumeAttributesClassName=vac
        )
        for name, (size, sc, vac) in templates.items()
    ]
    for ordinal, each in enumerate(claims):
        each["metadata"]["name"] = f"tidb-data-db-tidb-{ordinal}"
    survey = Survey(
        samples.stateful_set("ns", "db-tidb", *made),
        claims,
        {0: {"metadata": {"name": "db-tidb-0"}}},
        {name: {"provisioner": "csi", "allowVolumeExpansion": expands} for name in CLASSES},
        {name: {"driverName": "csi"} for name in CLASSES},
    )
    mode = TidbComponent(None, VolumesSettings(), survey.subject, cluster)
    mode.survey = survey
    return mode.plan()


def want_in(desired):
    return Want(desired["size"], desired.get("vac"), desired.get("class"))


def change_for(given):
    pvc, desired = given["pvc"], given["desired"]
    now = format_time(time.time())
    marks = {k: v.replace("$NOW", now) for k, v in pvc.get("annotations", {}).items()}
    # A class that their delegate has applied is, for us, the attributes class of that name.
    vac = marks[f"{phases.SPEC}storage-class"] if given.get("delegate_finished") else pvc.get("vac")
    size = pvc.get("request") or pvc["size"]
    found = claim(size, pvc.get("capacity"), vac=vac, annotations=marks)
    wants = {"data": want_in(desired)} if desired else {}
    templates = {"data": (size, "old", pvc.get("vac"))}
    return plan(templates, wants, [found], given.get("allow_expansion", True)).changes[0]


def phase(given):
    try:
        change = change_for(given)
    except Refused:
        return {"phase": "CannotModify"}
    return {"phase": phases.phase_of(change, given["delegate_cooldown_s"], time.time())}


def modify_step(given):
    change = change_for(given)
    marks = dict(change.claim["metadata"]["annotations"])
    if change.finished:
        marks |= phases.marks_at_end(change.claim)
    elif change.patch:
        marks |= phases.marks_at_start(change, want_in(given["desired"]), 0)
    marks.pop(phases.CHANGED_AT, None)  # the cases leave it out
    request = (change.claim["spec"] | change.patch)["resources"]["requests"]["storage"]
    return step_in_brief(
        {"pvc": {"request": request, "annotations": marks}, "waiting": not change.finished}
    )


def step_in_brief(step):
    marks = {
        key.removeprefix(phases.SPEC): value for key, value in step["pvc"]["annotations"].items()
    }
    return {**marks, "request": step["pvc"]["request"], "waiting": step["waiting"]}


def vac_apply(given):
    change = change_for(given)
    spec = change.claim["spec"] | change.patch
    return {
        "size": spec["resources"]["requests"]["storage"],
        "vac": spec["volumeAttributesClassName"],
    }


def vac_template_synced(given):
    templates = {name: (t["size"], "old", t["vac"]) for name, t in given["templates"].items()}
    try:
        edits = plan(templates, {name: want_in(d) for name, d in given["desired"].items()}).edits
    except Refused:
        return {"synced": False, "error": True}
    return {"synced": not edits, "error": False}


def status(given):
    """We write no status.volumes, so only its count of finished claims has a counterpart."""

    def finished(claims):
        found = [claim(c["capacity"], storage_class=c["class"]) for c in claims]
        changes = plan(
            {"data": ("10Gi", "actual-sc", None)}, {"data": want_in(given["desired"])}, found
        ).changes
        return sum(change.finished for change in changes)

    return {name: finished(claims) for name, claims in given["claims"].items()}


def skip_eviction(given):
    """Every case has a change to make. Where it is not of the size, it is of the class."""
    found = claim(given["capacity"])
    if given["phase"] == "Modifying":
        found["spec"]["volumeAttributesClassName"] = "vac-1"
    wants = {"data": Want(given["desired_size"], "vac-1")}
    (step,) = plan({"data": (given["capacity"], "old", None)}, wants, [found]).steps
    return {"skip": not step.needs_eviction}


# Each group's judge, and the part of the expected result that it answers.
JUDGES = {
    "phase": (phase, dict),
    "modify_step": (modify_step, step_in_brief),
    "vac_differs": (lambda given: {"needs_update": bool(change_for(given).patch)}, dict),
    "vac_apply": (vac_apply, lambda expected: expected["pvc"]),
    "vac_template_synced": (vac_template_synced, dict),
    "status": (status, lambda expected: {name: v["modifiedCount"] for name, v in expected.items()}),
    "skip_eviction": (skip_eviction, dict),
}


@pytest.mark.parametrize("case", recorded_cases("volumes", JUDGES))
def test_the_operators_cases(case):
    judge, view = JUDGES[case["group"]]
    theirs = view(case["expected"])
    departure, why = DEPARTURES.get(case["id"], ({}, None))
    assert judge(case["input"]) == theirs | departure, why
    assert not departure.items() & theirs.items(), "that is no departure"
