"""One volume's claims, figures and annotations, and what follows from them. No I/O."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from tasks.runtime.findings.finding import Finding, Severity
from tasks.runtime.findings.report import NotChecked
from tasks.runtime.values.clock import format_duration, format_time
from tasks.runtime.values.quantity import format_bytes
from tasks.runtime.values.refs import ObjectRef
from tasks.runtime.values.text import format_size
from tasks.volumes import codes
from tasks.volumes.annotations import option_key
from tasks.volumes.claims import (
    ClaimChange,
)
from tasks.volumes.keys import CLAIM
from tasks.volumes.usage import rules
from tasks.volumes.usage.groups import Group
from tasks.volumes.usage.rules import Decision, Disk, Grown, Policy, Timing

_UNMEASURED = 600.0  # a kubelet takes minutes to measure a new mount or a new size
_SLOW_RESIZE = 180.0  # a real kubelet takes about a minute
_FILLS_SOON = 86400.0
_EMPTY, _WORTH_SAYING = 0.1, 5 * 2**30


@dataclass(frozen=True)
class Assessment:
    group: Group
    volume: str
    disks: Sequence[Disk]
    timing: Timing
    grown: Grown
    policy: Policy | None = None
    refusal: str = ""
    standing_size: int = 0  # that the peers have been asked to reach
    is_paused: bool = False
    is_the_fleets: bool = True  # if not, a node that could not be asked says nothing of growth

    @cached_property
    def decisions(self) -> dict[str, Decision]:
        return {disk.name: self._decide(disk) for disk in self.disks}

    def _decide(self, disk: Disk) -> Decision:
        if not self.policy:
            return Decision("none")
        decision = rules.decide(disk, self.policy, self.grown, self.timing)
        is_behind = decision.action == "none" and disk.size < self._floor
        return Decision("catch-up", size=self._floor) if is_behind else decision

    @property
    def _floor(self) -> int:
        return min(self.grown.size, self.policy.limit) if self.policy else 0

    @property
    def due(self) -> list[tuple[Disk, Decision]]:
        return [(d, self.decisions[d.name]) for d in self.disks if self._does(d, "grow")]

    def leads(self, disk: Disk) -> bool:
        """Whether its peers follow it. They do not follow one that was made larger by hand."""
        return disk.requested <= max(self.grown.size, min(peer.requested for peer in self.disks))

    @property
    def peers_size(self) -> int:
        """The size to ask of every replica now; 0 if they have been asked for it already."""
        sizes = [decision.size for disk, decision in self.due if self.leads(disk)]
        # 0.2.0 kept this size in the record alone.
        is_unasked = not self.standing_size and any(self._does(d, "catch-up") for d in self.disks)
        return max([*sizes, self._floor]) if sizes or is_unasked else 0

    def _does(self, disk: Disk, action: str) -> bool:
        return self.decisions[disk.name].action == action

    def intent(self, disk: Disk) -> str:
        """What kubetend will do, and when."""
        decision, policy, now = self.decisions[disk.name], self.policy, self.timing.now
        if not policy:
            return "nothing: see the error" if self.refusal else "nothing: no max-size"
        size = format_bytes(decision.size)
        if decision.action == "none":
            if disk.size >= policy.limit:
                return "nothing: at its max-size"
            if disk.name in self._doubts:
                return "nothing: no usable statistics"
            wait = rules.due_in(disk, policy, self.timing)
            when = "" if wait is None else f", in about {format_duration(wait)}"
            return f"grow at {policy.grow_at:.0%}{when}"
        return {
            "grow": f"grow to {size} " + ("once it is resumed" if self.is_paused else "now"),
            "catch-up": f"catch up to {size}",
            "growing": "a change is under way",
            "at-limit": "nothing: at its max-size",
            "wait": f"grow to {size} in {format_duration(decision.until - now)}",
            "halted": "nothing: see the error",
        }[decision.action]

    def held(self, why: str, action: str) -> Iterator[Finding]:
        """For disks that are due, when something outside this assessment keeps them as they are."""
        if self.due:
            _, decision = max(self.due, key=lambda due: due[0].fullness)
            yield self._held(decision, why, action)

    def _held(self, decision: Decision, why: str, action: str) -> Finding:
        severity: Severity = "error" if decision.urgent else "warning"
        message = f"{decision.cause}, but {why}"
        return codes.HELD.about(self.group.key, message, action, severity=severity)

    def findings(self) -> Iterator[Finding]:
        if self.refusal:
            yield codes.GROWTH_REFUSED.about(self.group.key, self.refusal)
        yield from self._about_growth() if self.policy else self._about_filling()
        yield from self._about_waste()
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
                    severity=None if is_out else "warning",
                )

    def _about_growth(self) -> Iterator[Finding]:
        worst: dict[str, Finding] = {}  # of each code, since the replicas share one subject
        for disk in sorted(self.disks, key=lambda disk: -disk.fullness):
            if finding := self._what_holds(disk, self.decisions[disk.name]):
                worst.setdefault(finding.code, finding)
        yield from worst.values()
        if self.is_paused:
            yield from self.held("volumes are paused.", "Run `kubetend resume volumes`.")
        for disk in self.disks:
            if disk.name in self._doubts and self._is_finding(disk):
                changed_at = max(disk.mounted_at or 0, disk.resized_at, *disk.changes[-1:])
                is_recent = self.timing.now - changed_at < _UNMEASURED and not disk.unread
                yield codes.USAGE_UNKNOWN.about(
                    self._subject_for(disk),
                    f"It cannot grow on usage: {self._doubts[disk.name].rstrip('.')}.",
                    severity="info" if is_recent else None,
                )

    def _what_holds(self, disk: Disk, decision: Decision) -> Finding | None:
        key, subject = self.group.key, self.group.subject
        option = option_key(subject, "max-size", self.volume)
        if disk.obstacle:
            message = " ".join(
                filter(None, (decision.cause and f"{decision.cause}.", disk.obstacle))
            )
            return codes.GROWTH_REFUSED.about(
                key, message, f"Otherwise remove the annotation {option}."
            )
        if decision.action == "at-limit":
            return codes.AT_LIMIT.about(
                key,
                f"{decision.cause}, and may not grow past {format_bytes(decision.size)}.",
                f"Raise {option}, or free some space.",
                severity=None if decision.urgent else "error",
            )
        if decision.action == "wait":
            why = f"no change is allowed before {format_time(decision.until)}."
            action = "Free some space until then. A larger grow-by needs fewer changes."
            return self._held(decision, why, action)
        if decision.action == "halted":
            why = f"its quota has only {format_bytes(disk.room or 0)} left."
            held = self._held(decision, why, "Raise the namespace's storage quota.")
            return replace(held, severity="error")
        if decision.action == "growing" and decision.cause and self._is_stuck(disk):
            why = f"its growth to {format_bytes(decision.size)} does not finish."
            return self._held(
                decision, why, "See `kubetend volumes status` and the claim's Events."
            )
        return None

    def _is_stuck(self, disk: Disk) -> bool:
        change = ClaimChange(self.group.claims[disk.name], self.volume, disk.requested)
        is_slow = self.timing.now - max(disk.changes, default=0) > _SLOW_RESIZE
        return is_slow or bool(change.driver_error or change.failure)

    def _about_filling(self) -> Iterator[Finding]:
        option = option_key(self.group.subject, "max-size", self.volume)
        for disk in self.disks:
            if not (figures := disk.figures) or disk.name in self._doubts or disk.resizing:
                continue
            left, share = disk.full_in(self.timing.now), figures.space_share
            if share >= Policy.grow_at or (share >= 0.5 and left and left < _FILLS_SOON):
                yield codes.FILLING.about(
                    self._subject_for(disk),
                    f"{rules.describe(disk, self.timing.now)}.",
                    f"Grow it with `kubetend volumes modify`, or annotate {self.group.key} "
                    f"with {option} for it to grow by itself.",
                    severity=None if share >= rules.NEARLY_FULL else "warning",
                )

    @cached_property
    def _doubts(self) -> dict[str, str]:
        """For each claim that is mounted, and so should have figures."""
        mounted = (disk for disk in self.disks if disk.mounted_at is not None)
        found = ((d.name, rules.doubt_about(d, self.grown, self.timing)) for d in mounted)
        return {name: doubt for name, doubt in found if doubt}

    def _about_waste(self) -> Iterator[Finding]:
        known = [d.figures for d in self.disks if d.figures and d.name not in self._doubts]
        is_idle = all(f.space_share < _EMPTY and f.available >= _WORTH_SAYING for f in known)
        if known and len(known) == len(self.disks) and is_idle:
            used, size = sum(f.used for f in known), sum(disk.size for disk in self.disks)
            what = f"Volume {self.volume}" if self.group.key.kind != CLAIM else "It"
            message = f"{what} uses {format_size(used)} of {format_size(size)}."
            yield codes.MOSTLY_EMPTY.about(self.group.key, message)

    def not_checked(self) -> Iterator[NotChecked]:
        key = self.group.key
        for disk in self.disks:
            if disk.name in self.group.unchecked:
                what = f"Whether a deploy survives the growth of {self._subject_for(disk)}"
                why, action = "That takes a dry run.", "Grant `patch` on persistentvolumeclaims."
                yield NotChecked("volumes", what, why, action, key.namespace)

    @property
    def unmeasured(self) -> list[str]:
        """For each mounted disk with no figures to judge by, and no finding on that, why."""
        doubted = (disk for disk in self.disks if disk.name in self._doubts and not disk.resizing)
        return [self._doubts[disk.name] for disk in doubted if not self._is_finding(disk)]

    def _is_finding(self, doubted: Disk) -> bool:
        could_grow = self.policy and not (doubted.resizing or doubted.obstacle)
        return bool(could_grow and (self.is_the_fleets or not doubted.unread))

    def _subject_for(self, disk: Disk) -> ObjectRef:
        return ObjectRef(CLAIM, self.group.key.namespace, disk.name)
