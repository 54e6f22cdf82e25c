"""A StatefulSet. Its annotations, `modify`, its manifest and growth on usage may all ask."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from tasks.runtime.errors import Refused
from tasks.runtime.kube import Kube
from tasks.runtime.values.objects import Object, annotations_of, name_of
from tasks.runtime.values.quantity import format_bytes, parse_bytes
from tasks.runtime.values.text import did_you_mean
from tasks.volumes import annotations
from tasks.volumes.annotations import Want, Wants, as_annotations, reopening, wants_in
from tasks.volumes.claims import capacity_bytes
from tasks.volumes.deploys import standing
from tasks.volumes.deploys.managers import manager_of, manifest_of
from tasks.volumes.deploys.manifest_sizes import raised_sizes
from tasks.volumes.recreation.rules import withholds_deletion
from tasks.volumes.rules import Plan, make_plan
from tasks.volumes.settings import VolumesSettings
from tasks.volumes.statefulsets import controller_of
from tasks.volumes.workloads.evictions import Handshake
from tasks.volumes.workloads.workload import Annotations, Workload


class StatefulSet(Workload):
    def __init__(self, kube: Kube, settings: VolumesSettings, subject: Object) -> None:
        self.kube, self.settings, self.subject = kube, settings, subject
        self.job = annotations.job_of(subject)

    @cached_property
    def eviction(self) -> Handshake:
        is_wanted = annotations.opted_in(self.subject, annotations.EVICT_LEADERS)
        if not (is_wanted or standing.is_held_by(self.subject)):
            requests = standing.requests_of(self.subject, self.survey.claims)
            is_wanted = any(request.evicts for request in requests.values())
        return Handshake(self.kube, self.settings.eviction_timeout, is_wanted=is_wanted)

    def plan(self) -> Plan:
        self._check_owner()
        return make_plan(
            self.survey,
            self.wants,
            job=self.job,
            # A set that was replaced has no request of its own, and its template is its deploy's.
            for_templates={} if self.keeps_template else self._by_people(()),
            for_leftovers=self._with_manifest(self._by_people(self.survey.claims)),
        )

    def wants_of(self, claims: Sequence[Object]) -> Wants:
        wants = self._with_manifest(self._by_people(claims))
        for name, request in standing.requests_of(self.subject, claims).items():
            if request.grown:
                limit = annotations.size_limit(self.subject, name) or float("inf")
                size = int(min(parse_bytes(request.grown), limit))
                wants[name] = _at_least(wants.get(name), size)
        return wants

    def _by_people(self, claims: Sequence[Object]) -> dict[str, Want]:
        """By the set's annotations, and by `modify`."""
        direct = self.direct_job
        wants = annotations.wants_in(direct.request if direct else annotations_of(self.subject))
        for name, request in standing.requests_of(self.subject, claims).items():
            if request.typed.given():
                wants[name] = request.over(wants.get(name, Want()))
        return wants

    def _with_manifest(self, wants: dict[str, Want]) -> dict[str, Want]:
        raised = raised_sizes(self.subject).items()
        return wants | {name: _at_least(wants.get(name), size) for name, size in raised}

    def asking_for(self, wants: Wants, options: Annotations) -> Annotations:
        claims, annotated = self.claims_by_volume(), wants_in(annotations_of(self.subject))
        if unknown := wants.keys() - claims.keys():
            name = min(unknown)
            raise Refused(f"It has no volume template {name!r}. {did_you_mean(name, claims)}")
        # 0.2.0 kept a growth on usage in the job alone, so nothing else asks once that has stopped.
        stopped = wants_in(self.job.request) if self.job and self.job.has_failed_alone else {}
        requests = standing.confirming(self.survey, wants or {**stopped, **self.wants})
        for name in stopped.keys() & requests.keys():
            grown = standing.largest(requests[name].grown, stopped[name].size)
            requests[name] = replace(requests[name], grown=grown)
        evicts = bool(options.get(annotations.EVICT_LEADERS, self.eviction.is_wanted))
        requests = {name: replace(request, evicts=evicts) for name, request in requests.items()}
        for name, want in wants.items():
            request = requests[name].with_typed(want, annotated.get(name, Want()))
            held = max(map(capacity_bytes, claims[name]), default=0)
            # A size that growth on usage asked for in vain must not outweigh a smaller one.
            is_in_vain = want.size and held < parse_bytes(request.grown or 0)
            requests[name] = replace(request, grown=None) if is_in_vain else request
        misspelt = as_annotations({n: want for n, want in annotated.items() if n not in claims})
        asked = standing.as_annotations(requests)
        remembered = {annotations.EVICT_LEADERS: "true"} if evicts else {}
        reopened = reopening(self.subject, wants)
        return {**dict.fromkeys(misspelt), **asked, **remembered, **options, **reopened}

    @property
    def keeps_template(self) -> bool:
        if self.direct_job:
            return True
        job = self.job
        has_begun = job and job.recreates and job.request == as_annotations(self.wants)
        default = self.settings.keep_template and not has_begun
        return annotations.keeps_template(self.subject, default=default)

    @property
    def may_restart(self) -> bool:
        return annotations.opted_in(self.subject, annotations.ALLOW_RESTART)

    def _check_owner(self) -> None:
        owner = controller_of(self.subject)
        allowed = self.keeps_template or annotations.opted_in(self.subject, annotations.ALLOW_OWNED)
        if owner and not allowed and self._by_people(()):
            raise Refused(
                f"It is controlled by {owner['kind']} {owner['name']}, whose operator may undo "
                "the change or delete the set. Pass --keep-template to change only the claims, "
                "which it will not notice, or --allow-owned to recreate the set anyway."
            )

    def advice(self, plan: Plan) -> str:
        said = [self.class_caveat(plan)]
        if plan.edits:
            said.append(f"In {manifest_of(self.subject)}, set {' and '.join(plan.edits)}.")
            if withholds_deletion(self.subject, plan.templates):
                said.append(
                    "Until that is applied, whenDeleted is Retain instead of Delete, so that a "
                    "forced apply of the old manifest cannot delete the claims."
                )
        elif self._by_people(()) and not self.direct_job:
            said.append("The template is kept; a new replica's claim is changed once it is bound.")
            if manager_of(self.subject) and any(change.grows for change in plan.changes):
                said.append(
                    f"Leave the size in {manifest_of(self.subject)} as it is. A limit that is "
                    "derived from it, such as a store's quota, stays behind: set that by itself."
                )
        return " ".join(filter(None, said))

    def warning(self, plan: Plan) -> str:
        if not (plan.edits and (manager := manager_of(self.subject))):
            return ""
        return (
            f"{name_of(self.subject)} is managed by {manager}. Once it is recreated, syncs, "
            "upgrades and rollbacks with the old template fail, and a forced one deletes the set "
            "and restarts its pods. --keep-template avoids that."
        )


def _at_least(want: Want | None, size: int) -> Want:
    want = want or Want()
    return replace(want, size=standing.largest(want.size, format_bytes(size)))
