"""The pure rules."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tasks.runtime.errors import BadInput, Refused
from tasks.runtime.values.quantity import parse_bytes
from tasks.volumes.annotations import JobState, Want, as_annotations, job_of, wants_in
from tasks.volumes.claims import ClaimChange, DriverError
from tasks.volumes.deploys.managers import manager_of
from tasks.volumes.recreation import rules
from tasks.volumes.requests import relative
from tasks.volumes.rules import Survey, check_no_shrink, make_plan
from tasks.volumes.tidb import layout
from tests.support.data import recorded
from tests.tasks.volumes.objects import claim
from workers.sandbox import samples


def plan(claims, want, template="1Gi", **options):
    data = samples.claim_template("data", template, storageClassName="old")
    classes = {"provisioner": "csi", "allowVolumeExpansion": True}
    survey = Survey(
        samples.stateful_set("ns", "db", data),
        claims,
        {0: {"metadata": {"name": "db-0"}}},
        dict.fromkeys(["old", "new"], classes),
        {name: {"driverName": "csi"} for name in ("old", "new")},
    )
    return make_plan(survey, {"data": want}, **options)


@given(st.lists(st.integers(1, 9), min_size=1, max_size=4), st.integers(1, 9))
def test_no_plan_shrinks_a_claim_and_a_carried_out_plan_is_finished(sizes, target):
    def claims(sizes):
        return [claim(f"{size}Gi", ordinal=n) for n, size in enumerate(sizes)]

    want = Want(f"{target * 1024}Mi")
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


@pytest.mark.parametrize(
    ("size", "raised_from", "typed_is_refused", "edited"),
    [
        ("5Gi", None, True, False),
        ("5Gi", 2, False, True),
        ("2Gi", 2, True, False),
        ("30Gi", 2, False, True),
    ],
)
def test_a_template_is_lowered_only_to_correct_our_own_raise(
    size, raised_from, typed_is_refused, edited
):
    job = JobState("done", raised_from={"data": raised_from * 2**30} if raised_from else {})
    assert bool(plan([claim("20Gi")], Want(size), "20Gi", job=job).edits) == edited
    try:
        check_no_shrink(
            "data", Want(size), samples.claim_template("data", "20Gi"), [claim("20Gi")], job
        )
    except Refused:
        assert typed_is_refused
    else:
        assert not typed_is_refused


@pytest.mark.parametrize(("sent_by_us", "patched"), [("9Gi", True), ("3Gi", False), (None, False)])
def test_only_our_own_request_is_lowered(sent_by_us, patched):
    marks = {"kubetend.io/requested-size": sent_by_us} if sent_by_us else {}
    (change,) = plan([claim("9Gi", "1Gi", annotations=marks)], Want("2Gi")).changes
    assert bool(change.patch) == patched


@pytest.mark.parametrize(
    ("base", "text", "result"),
    [
        ("10Gi", "+50%", "15Gi"),
        ("10Gi", "+10Gi", "20Gi"),
        ("1Gi", "+0.1%", "1026Mi"),
        ("1G", "+1G", "2G"),
    ],
)
def test_relative_sizes(base, text, result):
    assert relative.grown(parse_bytes(base), text) == result


@pytest.mark.parametrize("text", ["50%", "+%", "+-5%", "+1e9%", "+lots", "+"])
def test_a_malformed_relative_size_is_bad_input(text):
    with pytest.raises(BadInput):
        relative.grown(1, text)


@pytest.mark.parametrize(
    ("metadata", "manager"),
    [
        ({"annotations": {"argocd.argoproj.io/tracking-id": "x"}}, "Argo CD"),
        ({"labels": {"kustomize.toolkit.fluxcd.io/name": "x"}}, "Flux"),
        ({"annotations": {"meta.helm.sh/release-name": "x"}}, "Helm"),
        ({"ownerReferences": [{"kind": "Kafka", "name": "x", "controller": True}]}, "Kafka x"),
        ({"managedFields": [{"manager": "script", "operation": "Update"}]}, None),
    ],
)
def test_who_manages_a_set(metadata, manager):
    assert manager_of({"kind": "StatefulSet", "metadata": metadata}) == manager


def written_by(manager, **metadata):
    fields = {"f:spec": {"f:accessModes": {}}}
    return {
        "managedFields": [{"manager": manager, "operation": "Update", "fieldsV1": fields}],
        **metadata,
    }


@pytest.mark.parametrize(
    ("metadata", "manager"),
    [
        (written_by("kubectl-create"), None),
        (written_by("kube-controller-manager", labels={"helm.sh/chart": "db-1"}), None),
        (
            written_by("k3s", ownerReferences=[{"kind": "Pod", "name": "x", "controller": True}]),
            None,
        ),
        (
            written_by(
                "manager", ownerReferences=[{"kind": "Cluster", "name": "pg", "controller": True}]
            ),
            "Cluster pg",
        ),
        (written_by("Terraform"), "Terraform"),
        (
            written_by("OpenAPI-Generator", labels={"app.kubernetes.io/managed-by": "ansible"}),
            "ansible",
        ),
        (written_by("kubectl-client-side-apply"), "`kubectl apply`"),
    ],
)
def test_who_manages_a_claim(metadata, manager):
    assert manager_of({"kind": "PersistentVolumeClaim", "metadata": metadata}) == manager


def test_azures_refusal_of_an_attached_disk_means_detach():
    said = (
        "azureDisk - disk resize is only supported on Unattached disk, current disk state: Attached"
    )
    assert DriverError(said, on_node=False).needs_detach


# For each claim that a real resizer and kubelet left: the driver's words, and what they mean.
REAL_CLAIMS = {
    "pvc-controller-offline-only": ("expands offline only", "needs_detach"),
    "pvc-node-resize-error": ("Permission denied to resize", "breaks_mounts"),
    "pvc-controller-resource-exhausted": None,
    "pvc-node-resize-pending": None,
}


def read_real_claims(folder):
    return {
        name: (json.loads((folder / f"{name}.json").read_text()), said)
        for name, said in REAL_CLAIMS.items()
    }


@pytest.mark.parametrize("case", recorded("cases/real-node/seen", read_real_claims))
def test_claims_from_a_real_node(case):
    real, said = case
    error = ClaimChange(real, "data", parse_bytes("128Mi")).driver_error
    assert (error is None) == (said is None)
    if error:
        meanings = [
            m for m in ("needs_detach", "needs_remount", "breaks_mounts") if getattr(error, m)
        ]
        assert (said[0] in error.text, meanings) == (True, [said[1]])
