"""One volume's claims, figures and annotations, and what follows from them. No I/O."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from tasks.runtime.clock import format_duration, format_time, parse_time
from tasks.runtime.errors import Refused
from tasks.runtime.findings import Finding, Severity
from tasks.runtime.objects import Object, annotations_of, dig, name_of
from tasks.runtime.quantity import format_bytes
from tasks.runtime.text import did_you_mean
from tasks.volumes.annotations import REQUESTED_SIZE, JobState, job_of, option_key
from tasks.volumes.claims import capacity_bytes, class_of, modified_at, requested_bytes
from tasks.volumes.settings import VolumesSettings
from tasks.volumes.tidb.layout import component_of
from tasks.volumes.usage import codes, options, rules
from tasks.volumes.usage.forecast import Figures, Point
from tasks.volumes.usage.rules import Decision, Disk, Grown, Policy, Timing
from tasks.volumes.usage.workloads import Workload

_SETTLING = 600.0  # a kubelet takes minutes to measure a new mount or a new size
_FILLS_SOON = 86400.0


@dataclass(frozen=True)
class Sample:
    """What is known of one claim's use. It is also the format of its snapshot."""

    uid: str = ""
    figures: Figures | None = None
    unread: str = ""
    history: Sequence[Point] = ()


@dataclass(frozen=True)
class Assessment:
    workload: Workload
    volume: str
    disks: Sequence[Disk]
    timing: Timing
    grown: Grown
    policy: Policy | None = None
    job: JobState | None = None
    refusal: str = ""

    @cached_property
    def decision(self) -> Decision:
        if not (self.policy and self.disks):
            return Decision("none")
        decision = rules.decide(self.disks, self.policy, self.grown, self.timing)
        if self.job and self.job.is_open:
            return replace(decision, action="growing")
        # A new job would undo a stop, or the cancellation of the last growth.
        phase, is_unfinished = (
            self.job and self.job.phase,
            any(d.size < self.grown.size for d in self.disks),
        )
        is_halted = phase == "stopped" or (phase == "cancelled" and is_unfinished)
        if is_halted and decision.action in ("grow", "catch-up"):
            return replace(decision, action="halted")
        return decision

    @property
    def must_hurry(self) -> bool:
        """Whether a claim that our paced job has not reached would fill before its turn."""
        job, now = self.job, self.timing.now
        waiting = [
            disk
            for disk in self.disks
            if disk.size < self.grown.size and not disk.resizing
            if disk.figures and now - disk.figures.at <= self.timing.stale_after
        ]
        is_paced = job and job.is_open and job.direct and not job.urgent
        return bool(is_paced and self.policy) and rules.is_urgent(waiting, len(waiting), now)

    @property
    def intent(self) -> str:
        """What kubetend will do, and when."""
        decision, policy, now = self.decision, self.policy, self.timing.now
        if not policy:
            return "nothing: see the error" if self.refusal else "nothing: no max-size"
        size = format_bytes(decision.size)
        if decision.action == "none":
            if max((disk.size for disk in self.disks), default=0) >= policy.limit:
                return "nothing: at its max-size"
            if self._doubts and len(self._doubts) == sum(
                d.mounted_at is not None for d in self.disks
            ):
                return "nothing: no usable statistics"
            waits = [
                w for d in self.disks if (w := rules.due_in(d, policy, self.timing)) is not None
            ]
            when = f", in about {format_duration(min(waits))}" if waits else ""
            return f"grow at {policy.grow_at:.0%}{when}"
        return {
            "grow": f"grow to {size} now" + ", urgently" * decision.urgent,
            "catch-up": f"catch up to {size} now",
            "growing": "a change is under way",
            "at-limit": "nothing: at its max-size",
            "wait": f"grow to {size} in {format_duration(decision.until - now)}",
            "halted": "nothing: its last job was stopped",
        }[decision.action]

    def findings(self) -> Iterator[Finding]:
        if self.refusal:
            yield codes.BAD_OPTION.about(str(self.workload.key), self.refusal, "Correct it.")
        yield from self._about_growth() if self.policy else self._about_filling()
        for disk in self.disks:
            figures = disk.figures
            if not figures or disk.name in self._doubts or figures.space_share >= Policy.grow_at:
                continue
            is_out = figures.inode_share >= rules.NEARLY_FULL
            may_help = self.policy and not rules.growth_added_no_inodes(disk, self.grown)
            if is_out or (figures.inode_share >= Policy.grow_at and not may_help):
                yield codes.INODES.about(
                    self._subject_for(disk),
                    f"{rules.describe(disk, self.timing.now)}.",
                    "Delete small files. A larger disk does not always bring more inodes.",
                    severity=None if is_out else "warning",
                )

    def _about_growth(self) -> Iterator[Finding]:
        decision, key, subject = self.decision, self.workload.key, self.workload.subject
        modify = f"`kubetend volumes modify -n {key.namespace} {key.kind}/{key.name}`"
        if decision.action == "at-limit":
            yield codes.AT_LIMIT.about(
                str(key),
                f"{decision.cause}, and may not grow past {format_bytes(decision.size)}.",
                f"Raise {option_key(subject, 'max-size', self.volume)}, or free some space.",
                severity=None if decision.urgent else "error",
            )
        elif decision.action == "wait":
            yield codes.HELD.about(
                str(key),
                f"{decision.cause}. No change is allowed before {format_time(decision.until)}.",
                "Free some space until then. A larger grow-by needs fewer changes.",
                severity=None if decision.urgent else "warning",
            )
        elif decision.action == "halted":
            message = f"{decision.cause}, but its last job was stopped or cancelled."
            yield codes.HELD.about(str(key), message, f"Grow it once with {modify}.")
        elif decision.action == "growing":
            if decision.cause and not (self.job and self.job.is_open):
                message = f"{decision.cause}, but someone else's resize of it is unfinished."
                action = "See `kubectl describe pvc`."
                yield codes.HELD.about(str(key), message, action, severity="warning")
            return
        for disk in (disk for disk in self.disks if disk.name in self._doubts):
            changed_at = max(disk.mounted_at or 0, disk.resized_at, *self.grown.times[-1:])
            severity: Severity = "info" if self.timing.now - changed_at < _SETTLING else "error"
            yield codes.UNKNOWN.about(
                self._subject_for(disk),
                f"It cannot grow on usage: {self._doubts[disk.name].rstrip('.')}.",
                "Check its node's kubelet, and that its CSI driver reports volume statistics.",
                severity=None if disk.unread else severity,
            )

    def _about_filling(self) -> Iterator[Finding]:
        option = option_key(self.workload.subject, "max-size", self.volume)
        for disk in self.disks:
            if not (figures := disk.figures) or disk.name in self._doubts or disk.resizing:
                continue
            left, share = disk.full_in(self.timing.now), figures.space_share
            if share >= Policy.grow_at or (share >= 0.5 and left and left < _FILLS_SOON):
                yield codes.FILLING.about(
                    self._subject_for(disk),
                    f"{rules.describe(disk, self.timing.now)}.",
                    f"Grow it with `kubetend volumes modify`, or annotate {self.workload.key} "
                    f"with {option} for it to grow by itself.",
                    severity=None if share >= rules.NEARLY_FULL else "warning",
                )

    @cached_property
    def _doubts(self) -> dict[str, str]:
        """For each claim that is mounted, and so should have figures."""
        mounted = (disk for disk in self.disks if disk.mounted_at is not None)
        found = ((d.name, rules.doubt_about(d, self.grown, self.timing)) for d in mounted)
        return {name: doubt for name, doubt in found if doubt}

    def _subject_for(self, disk: Disk) -> str:
        return f"persistentvolumeclaim/{self.workload.key.namespace}/{disk.name}"


def assess(
    workload: Workload, samples: Mapping[str, Sample], settings: VolumesSettings, now: float
) -> list[Assessment]:
    """`samples` are by claim name."""
    subject, usage, assessments = workload.subject, settings.usage, []
    for volume, claims in workload.volumes.items():
        timing = Timing(now, usage.horizon, usage.stale_after, settings.cooldown)
        if budgets := [
            usage.budgets[n] for c in claims if (n := class_of(c) or "") in usage.budgets
        ]:
            timing = replace(timing, changes=budgets[0].changes, period=budgets[0].per)
        disks = [_disk(claim, workload, samples.get(name_of(claim), Sample())) for claim in claims]
        plain = Assessment(workload, volume, disks, timing, Grown())
        try:
            policy = options.policy_of(subject, volume)
            _check(workload, opted_in=bool(policy))
            grown = _with_other_changes(options.growth_of(subject).get(volume, Grown()), claims)
            assessments.append(replace(plain, policy=policy, grown=grown, job=job_of(subject)))
        except Refused as refusal:
            assessments.append(replace(plain, refusal=str(refusal)))
    return assessments


def _check(workload: Workload, *, opted_in: bool) -> None:
    subject = workload.subject
    if opted_in and workload.key.kind == "statefulset" and component_of(subject):
        raise Refused(
            "TiDB Operator may replace a disk that differs from the TidbCluster's spec, so its "
            "volumes do not grow on usage. Use `kubetend volumes modify tidbcluster/NAME`."
        )
    prefix = option_key(subject, "max-size", "")
    named = {k.removeprefix(prefix) for k in annotations_of(subject) if k.startswith(prefix)}
    if not opted_in and (unknown := named - {"", *workload.volumes}):
        advice = did_you_mean(min(unknown), workload.volumes)
        raise Refused(f"Its annotation {prefix}{min(unknown)} names no volume template. {advice}")


def _disk(claim: Object, workload: Workload, sample: Sample) -> Disk:
    mount = workload.mounts.get(name_of(claim))
    was_resized = modified_at(claim) or dig(claim, "status", "allocatedResources")
    writers = (claim["metadata"].get("managedFields") or []) if was_resized else []
    times = (parse_time(w.get("time")) or 0 for w in writers if w.get("subresource") == "status")
    return Disk(
        name_of(claim),
        capacity_bytes(claim),
        resizing=requested_bytes(claim) > capacity_bytes(claim),
        resized_at=max(times, default=modified_at(claim)),
        mounted_at=mount.since if mount else None,
        figures=sample.figures if mount else None,
        unread=sample.unread,
        history=sample.history,
    )


def _with_other_changes(grown: Grown, claims: Sequence[Object]) -> Grown:
    """The latest `modify` counts against the budget and the cooldown too."""
    ours = format_bytes(grown.size) if grown.size else ""
    others = (modified_at(c) for c in claims if annotations_of(c).get(REQUESTED_SIZE) != ours)
    latest = max(others, default=0.0)
    is_news = latest > max(grown.times, default=0.0)
    return replace(grown, times=(*grown.times, latest)) if is_news else grown
