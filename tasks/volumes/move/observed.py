"""What one pass of a move reads."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from tasks.runtime.errors import Forbidden, Refused
from tasks.runtime.kube import Kube
from tasks.runtime.values import selectors
from tasks.runtime.values.objects import (
    CLAIMS,
    NODES,
    PODS,
    STATEFUL_SETS,
    STORAGE_CLASSES,
    Object,
    labels_of,
    name_of,
    uid_of,
)
from tasks.runtime.values.refs import ObjectRef
from tasks.volumes.annotations import MOVES
from tasks.volumes.keys import CLAIM
from tasks.volumes.move import records
from tasks.volumes.move.rules import is_unreachable
from tasks.volumes.rules import Survey
from tasks.volumes.survey import claims_of_pod, classes_of, has_ended, survey_of


class Observed:
    def __init__(self, kube: Kube, key: ObjectRef) -> None:
        self.kube, self.key = kube, key
        # Claims before pods: a pod that is not seen beside a deleted claim can no longer mount it.
        self.claims = {name_of(claim): claim for claim in kube.list(CLAIMS, key.namespace)}
        pods = list(kube.list(PODS, key.namespace))
        self.pods = {name_of(pod): pod for pod in pods if MOVES not in labels_of(pod)}
        self.movers = [pod for pod in pods if self.is_ours(pod)]
        self.stateful_set = (
            None if key.kind == CLAIM else kube.find(STATEFUL_SETS, key.namespace, key.name)
        )
        self.subject = self.claims.get(key.name) if key.kind == CLAIM else self.stateful_set

    def is_ours(self, obj: Object) -> bool:
        return records.labels_for(self.key).items() <= labels_of(obj).items()

    def users_of(self, claim: str) -> list[Object]:
        return [p for p in self.pods.values() if claim in claims_of_pod(p) and not has_ended(p)]

    def sharing(self, claim: str, pod: Object | None) -> list[str]:
        return [name_of(p) for p in self.users_of(claim) if not pod or uid_of(p) != uid_of(pod)]

    @cached_property
    def survey(self) -> Survey:
        if not (subject := self.subject):
            raise Refused("It has been deleted.")
        if self.key.kind == CLAIM:
            return survey_of(subject, [subject], self.users_of(self.key.name), list)
        selector = subject["spec"]["selector"]
        own = [pod for pod in self.pods.values() if selectors.matches(selector, labels_of(pod))]
        claims = list(self.claims.values())
        return survey_of(subject, claims, own, lambda: filter(self.users_of, self.claims))

    def with_classes(self) -> Survey:
        return replace(self.survey, storage_classes=classes_of(self.kube, STORAGE_CLASSES))

    def node(self, name: str | None) -> Object | None:
        """None also where we may not read it."""
        with suppress(Forbidden):
            return self.kube.find(NODES, None, name) if name else None
        return None

    def require_reachable(self, name: str | None) -> None:
        if name and is_unreachable(self.kube.find(NODES, None, name)):
            raise Refused(
                f"Node {name} is not ready, so nobody can tell whether its pod still writes. "
                "Mend the node first."
            )

    def metadata(self, suffix: str) -> Object:
        """For a mover, or a temporary claim."""
        name = f"{records.prefix_for(self.key)}-{suffix}"
        labels = records.labels_for(self.key)
        return {"namespace": self.key.namespace, "name": name, "labels": labels}
