"""What a reading holds of the volumes of many namespaces, for checks, sampling and resyncs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import product

from tasks.runtime.errors import BadInput, Denied
from tasks.runtime.findings.report import NotChecked
from tasks.runtime.reading.manifests import Found
from tasks.runtime.reading.reader import Reader, Scopes
from tasks.runtime.values import selectors
from tasks.runtime.values.objects import (
    ATTRIBUTES_CLASSES,
    CLAIMS,
    CRON_JOBS,
    DEPLOYMENTS,
    PODS,
    QUOTAS,
    STATEFUL_SETS,
    STORAGE_CLASSES,
    Object,
    Resource,
    dig,
    labels_of,
    name_of,
    namespace_of,
)
from tasks.volumes.claims import requested_bytes
from tasks.volumes.rules import Survey
from tasks.volumes.statefulsets import templates_of
from tasks.volumes.survey import claims_by_volume, claims_of_pod, has_ended, survey_of
from tasks.volumes.tidb.layout import TIDB_CLUSTERS

MALFORMED = (AttributeError, LookupError, TypeError, ValueError)
PLACE = "place"  # on an object from a file: that file and line

# The sets come first. One that changes after this is not written to, for its version is old.
FOR_USAGE = (STATEFUL_SETS, CLAIMS, PODS, STORAGE_CLASSES, QUOTAS)
FOR_WASTE = (*FOR_USAGE, DEPLOYMENTS, CRON_JOBS)
FOR_REQUESTS = (STATEFUL_SETS, CLAIMS, TIDB_CLUSTERS)
FOR_CHECK = (*FOR_WASTE, ATTRIBUTES_CLASSES, TIDB_CLUSTERS)


class Inventory:
    """Of pods it keeps only those that mount a claim, and of those only what the rules read."""

    def __init__(self, reader: Reader, resources: Iterable[Resource], scopes: Scopes) -> None:
        self.reader = reader
        self._objects: dict[str, dict[str, dict[str, Object]]] = defaultdict(dict)
        self._users: dict[tuple[str, str], list[Object]] = defaultdict(list)
        self._by_prefix: dict[tuple[str, str], list[Object]] = defaultdict(list)
        self.named_by_workloads: set[tuple[str, str]] = set()  # claims, even with no pod now
        self.malformed: list[NotChecked] = []
        self.source = reader.subscribe("volumes", self._take)
        self.source.want(resources, scopes)

    def _take(self, found: Found) -> None:
        if not found.source:
            self._add(found.obj)
            return
        try:
            obj = self._as_if_live(found)
            for sized in (obj, *templates_of(obj).values()):  # what the rules read first
                requested_bytes(sized)
            self._add(obj)
        except (*MALFORMED, BadInput):
            what, why = f"{found.source}:{found.line}", "The API server would not accept it."
            self.malformed.append(NotChecked("volumes", what, why, "Correct it."))

    def _add(self, obj: Object) -> None:
        kind, namespace = obj["kind"], namespace_of(obj)
        if kind == PODS.kind:
            if (claims := claims_of_pod(obj)) and not has_ended(obj):
                pod = _reduced(obj)
                for claim in claims:
                    self._users[namespace, claim].append(pod)
        elif kind in (DEPLOYMENTS.kind, CRON_JOBS.kind):
            spec = dig(obj, "spec", "jobTemplate", "spec") or obj.get("spec")
            self._note_named(namespace, dig(spec, "template", "spec"))
        else:
            self._objects[kind].setdefault(namespace, {})[name_of(obj)] = obj
            if kind == CLAIMS.kind:
                self._by_prefix[namespace, name_of(obj).rpartition("-")[0]].append(obj)
            elif kind == STATEFUL_SETS.kind:
                self._note_named(namespace, dig(obj, "spec", "template", "spec"))

    def _note_named(self, namespace: str, pod_spec: Object | None) -> None:
        claims = claims_by_volume(pod_spec or {}).values()
        self.named_by_workloads.update((namespace, claim) for claim in claims)

    def _as_if_live(self, found: Found) -> Object:
        """A manifest lacks what the API server fills in."""
        obj, metadata = found.obj, dig(found.obj, "metadata") or {}
        is_namespaced = obj["kind"] not in (STORAGE_CLASSES.kind, ATTRIBUTES_CLASSES.kind)
        namespace = metadata.get("namespace") or self.reader.namespace or "default"
        filled = {"name": "(unnamed)", "uid": "", "creationTimestamp": None, **metadata}
        filled["namespace"] = namespace if is_namespaced else ""
        return {**obj, "metadata": filled, "spec": obj.get("spec") or {}, PLACE: found[1:]}

    def require(self) -> None:
        """Raises unless the sets and the claims have been read, where no answer is one without."""
        coverage = self.source.coverage
        for kind, scope in product((STATEFUL_SETS.kind, CLAIMS.kind), self.reader.chosen_scopes):
            if gap := coverage.gap(kind, scope):
                raise Denied(f"{gap.what}: {gap.why} {gap.action}")

    def every(self, resource: Resource) -> Iterator[Object]:
        return (obj for each in self._objects[resource.kind].values() for obj in each.values())

    def within(self, resource: Resource, namespace: str) -> dict[str, Object]:
        return self._objects[resource.kind].get(namespace, {})

    def classes(self, resource: Resource) -> dict[str, Object] | None:
        """By name; None if they are not known."""
        return self.within(resource, "") if self.source.coverage.knows(resource.kind) else None

    def users_of(self, claim: Object) -> list[Object]:
        return self._users.get((namespace_of(claim), name_of(claim)), [])

    def named_like(self, stateful_set: Object) -> list[Object]:
        namespace, name = namespace_of(stateful_set), name_of(stateful_set)
        prefixes = (f"{template}-{name}" for template in templates_of(stateful_set))
        return [claim for p in prefixes for claim in self._by_prefix.get((namespace, p), ())]

    def survey(self, subject: Object) -> Survey:
        if subject["kind"] == CLAIMS.kind:
            claims, pods = [subject], self.users_of(subject)
        else:
            claims, selector = self.named_like(subject), dig(subject, "spec", "selector") or {}
            users = (pod for claim in claims for pod in self.users_of(claim))
            pods = [pod for pod in users if selectors.matches(selector, labels_of(pod))]
        found = survey_of(
            subject, claims, pods, lambda: map(name_of, filter(self.users_of, claims))
        )
        return replace(
            found,
            storage_classes=self.classes(STORAGE_CLASSES),
            attributes_classes=self.classes(ATTRIBUTES_CLASSES),
        )


def _reduced(pod: Object) -> Object:
    kept = "name", "namespace", "uid", "labels", "annotations", "creationTimestamp"
    status = pod.get("status") or {}
    ready = [c for c in status.get("conditions") or () if c.get("type") == "Ready"]
    return {
        "metadata": {key: pod["metadata"].get(key) for key in (*kept, "deletionTimestamp")},
        "spec": {"nodeName": pod["spec"].get("nodeName", "")},
        "status": {
            "phase": status.get("phase"),
            "startTime": status.get("startTime"),
            "conditions": ready,
        },
    }
