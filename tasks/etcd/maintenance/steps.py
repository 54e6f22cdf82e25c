"""Takes a run one step further, for the command and for the fleet's job alike.

Two members must never defragment at once, and under NOSPACE etcd can hold no lock. But a member
that is defragmenting answers no read, whoever asked it to. So the last thing before each step is a
consistent read from every voter.
"""

import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from tasks.etcd import checks
from tasks.etcd.client import etcd_pb2 as pb
from tasks.etcd.client import hashes
from tasks.etcd.client.access import Access
from tasks.etcd.client.errors import NoAnswer, Rejected, TimedOut
from tasks.etcd.client.grpc import TRIAL_KEY, Connection
from tasks.etcd.health.membership import Membership
from tasks.etcd.maintenance import backup, rules
from tasks.etcd.maintenance.rules import Busy, Full, Run, Step
from tasks.etcd.settings import Cluster
from tasks.etcd.usage import Usage
from tasks.runtime.errors import Refused
from tasks.runtime.values import clock
from tasks.runtime.values.text import format_size

LONGEST_STEP = 480.0
# How long a run waits for a busy member: for the one that it is defragmenting, and for any other.
_AWAIT_OWN, _AWAIT_OTHER = 3600.0, 120.0
_FRESH = 1.0  # older reads prove nothing: this process may have been frozen since
_MOST_ATTEMPTS, _MOST_HANDOVERS = 2, 3


@dataclass(frozen=True)
class Maintainer:
    cluster: Cluster
    timeout: float  # for each quick request
    snapshots: backup.File | backup.Folder | None = None
    discover: bool = False
    # Stores a run before it defragments. It may raise, to keep that from being sent.
    remember: Callable[[Run], None] = lambda _run: None

    def advance(self, run: Run) -> Run:
        """The run after one more step, or with a message that says why it waits or has stopped."""
        with ExitStack() as stack:
            attempt = _Attempt(self, run, stack)
            try:
                return attempt.take_step()
            except Busy as error:
                run = attempt.run
                since = run.busy_since or clock.now()
                if clock.now() - since < (_AWAIT_OWN if run.awaited else _AWAIT_OTHER):
                    return run.but(message=str(error), busy_since=since)
                why = f"{error} Run this again when `kubetend etcd check` shows it ready."
            except Full as error:
                why = error.advice(attempt.run, attempt.usage())
            except Refused as error:
                why = str(error)
            except NoAnswer as error:
                why = f"{attempt.doing}: {error}. Check the member's log, and run this again."
        untouched = " Nothing was changed." if attempt.run.changed_nothing else ""
        return attempt.run.but(state="stopped", message=why + untouched)


class _Attempt:
    def __init__(self, maintainer: Maintainer, run: Run, stack: ExitStack) -> None:
        self._maintainer = maintainer
        self._timeout = maintainer.timeout
        self._stack = stack
        self.run = run
        self.doing = "Cannot check the cluster"

    def take_step(self) -> Run:
        maintainer = self._maintainer
        self._access = Access.load(maintainer.cluster)
        endpoints = checks.ask_all(
            maintainer.cluster, self._access, self._timeout, discover=maintainer.discover
        )
        self._cluster = cluster = Membership(endpoints)
        rules.require_safe(cluster, self.run)
        self._voters = {voter.id: self._connect(voter.id) for voter in cluster.voters}
        self._read_from_every_voter()
        if not self.run.checked:
            return self._check()
        if (awaited := self.run.awaited) and self._size_of(awaited) < self.run.begun[-1][1]:
            return self._defragmented(awaited)
        if not (step := next(rules.steps_left(cluster, self.run), None)):
            rules.require_repaired(cluster)
            if maintainer.snapshots:
                maintainer.snapshots.note_repaired()
            result = "Nothing needed doing." if self.run.changed_nothing else "The work is done."
            return self.run.but(state="done", message=result)
        self.doing = f"Cannot {step.description}"
        perform = {
            "snapshot": self._save,
            "compact": self._compact,
            "hand over": self._hand_over,
            "defragment": self._defragment,
            "disarm": self._disarm,
        }
        return perform[step.action](step)

    def usage(self) -> Usage | None:
        return checks.usage_if_quick(self._cluster.endpoints, self._access, self._timeout)

    def _connect(self, member_id: str) -> Connection:
        url = self._cluster.reached[member_id].url
        return self._stack.enter_context(Connection(url, self._access))

    def _read_from_every_voter(self, *, log_in: bool = True) -> None:
        for member_id, member in self._voters.items():
            name = self._cluster.name_of(member_id)
            try:
                if log_in:
                    member.log_in(self._timeout)
                member.read(self._timeout, member_id)
            except TimedOut:
                raise Busy(f"Member {name} serves no reads yet; it may be defragmenting.") from None
            except Rejected as error:
                if error.code == "UNAVAILABLE":  # an election
                    raise Busy(f"Member {name} serves no reads yet: {error}.") from None
                raise Refused(f"Member {name} refuses: {error}. Give the root user.") from None

    def _check(self) -> Run:
        cluster = self._cluster
        comparison = hashes.compare(cluster.endpoints, self._access, self._timeout)
        if comparison and comparison.error:
            raise Refused(
                f"The members' data cannot be compared: {comparison.error}. "
                "With auth on, give the root user."
            )
        rules.require_agreement(comparison.diverged if comparison else ())
        plan = tuple(step.description for step in rules.steps_left(cluster, self.run))
        if not plan:
            rules.require_repaired(cluster)
        agree = "all voters are up, and their data agrees" if comparison else "every voter is up"
        checked = self.run.after(f"checked: {agree}", checked=True, plan=plan)
        return checked.but(state="done") if checked.dry_run else checked

    def _save(self, step: Step) -> Run:
        if not (place := self._maintainer.snapshots):
            raise Refused("No place is set for the snapshot. Set maintenance.snapshot_folder.")
        endpoints, path = self._cluster.endpoints, place.next_path()
        saved = backup.save(endpoints, self._access, path, self._timeout, LONGEST_STEP)
        place.note_saved(path)
        return self.run.after(str(saved), saved=True)

    def _compact(self, step: Step) -> Run:
        revision = self._cluster.reached[step.member_id].detail.revision
        self.run = self.run.but(compacted=True)
        # The first request compacts every member. Each of the others is refused as a repeat, but
        # only once that member has finished, which its defragmentation must wait for.
        for member in self._voters.values():
            try:
                limit = LONGEST_STEP / len(self._voters)
                member.call(
                    member.kv.Compact, pb.Compaction(revision=revision, physical=True), limit
                )
            except Rejected as error:
                if error.code != "OUT_OF_RANGE":
                    raise
        return self.run.after(f"compacted up to revision {revision}")

    def _hand_over(self, step: Step) -> Run:
        if self.run.handovers >= _MOST_HANDOVERS:
            raise Refused("The leader keeps changing. See `kubetend etcd check`.")
        self.run = self.run.but(handovers=self.run.handovers + 1)
        leader = self._voters[step.member_id]
        successor = pb.Successor(member_id=int(step.successor_id, 16))
        try:
            leader.call(leader.maintenance.MoveLeader, successor, 2 * self._timeout)
        except NoAnswer as error:
            raise Busy(f"Leadership has not moved yet: {error}.") from None
        return self.run.after(f"handed leadership to {self._cluster.name_of(step.successor_id)}")

    def _defragment(self, step: Step) -> Run:
        member_id, name = step.member_id, self._cluster.name_of(step.member_id)
        if sum(id == member_id for id, _ in self.run.begun) >= _MOST_ATTEMPTS:
            raise Refused(f"Defragmenting {name} twice freed nothing. Read its log.")
        begun = (*self.run.begun, (member_id, self._size_of(member_id)))
        self._maintainer.remember(self.run.but(begun=begun, message=f"Defragmenting {name}."))
        read_at = time.monotonic()
        self._read_from_every_voter(log_in=False)
        if time.monotonic() - read_at > _FRESH * len(self._voters):
            raise Busy("The members are slow to answer reads.")
        self.run = self.run.but(begun=begun)
        member = self._voters[member_id]
        try:
            member.call(member.maintenance.Defragment, pb.Nothing(), LONGEST_STEP)
        except TimedOut:
            raise Busy(f"Member {name} is still defragmenting.") from None
        return self._defragmented(member_id)

    def _defragmented(self, member_id: str) -> Run:
        line = f"defragmented {self._cluster.name_of(member_id)}"
        with suppress(NoAnswer):
            member = self._voters[member_id]
            size = member.call(member.maintenance.Status, pb.Nothing(), self._timeout).db_bytes
            line += f": {format_size(self.run.begun[-1][1])} to {format_size(size)}"
        return self.run.after(line, defragmented=(*self.run.defragmented, member_id))

    def _disarm(self, step: Step) -> Run:
        leader = self._voters[step.member_id]
        if self.run.disarmed:
            detail = self._cluster.reached[step.member_id].detail
            raise Full("NOSPACE was raised again at once, so a member is still full.", detail)
        rules.require_room(self._cluster)
        self.run = self.run.but(disarmed=True)
        for raised in leader.call(
            leader.maintenance.Alarm, pb.AlarmRequest(), self._timeout
        ).alarms:
            if raised.alarm == pb.NOSPACE:  # without its member's id, nothing is cleared
                disarm = pb.AlarmRequest(
                    action=pb.AlarmRequest.DISARM, member_id=raised.member_id, alarm=pb.NOSPACE
                )
                leader.call(leader.maintenance.Alarm, disarm, self._timeout)
        if all(endpoint.detail.quota_bytes for endpoint in self._cluster.reached.values()):
            return self.run.after("disarmed NOSPACE")
        # etcd holds a write against the quota even in a branch that is not taken, so a member
        # that is still full raises the alarm again, and the next step sees that.
        for member in self._voters.values():
            with suppress(Rejected):
                put = pb.Operation(put=pb.Write(key=TRIAL_KEY, value=bytes(2**16)))
                member.call(member.kv.Txn, pb.Transaction(otherwise=[put]), self._timeout)
        return self.run.after("disarmed NOSPACE; the quota is hidden, so a trial write decides")

    def _size_of(self, member_id: str) -> int:
        endpoint = self._cluster.reached.get(member_id)
        return (endpoint and endpoint.detail.db_bytes) or 0
