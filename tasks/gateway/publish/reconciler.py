"""One pass: makes one controller's part of one object's status match the snapshot."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import orjson

from tasks.gateway import codes
from tasks.gateway.kinds import KINDS, address, key_for
from tasks.gateway.publish import rules
from tasks.gateway.publish.copies import Copies
from tasks.gateway.publish.intent import Intent, Note
from tasks.gateway.publish.owners import Owners
from tasks.gateway.publish.planner import Decision, Planner
from tasks.gateway.publish.snapshot import Snapshot
from tasks.gateway.settings import GatewaySettings
from tasks.runtime.context import Runtime
from tasks.runtime.errors import Conflict, Invalid, NotFound, NotServed
from tasks.runtime.findings.finding import Code, Finding
from tasks.runtime.kube import events
from tasks.runtime.metrics import Counter, Tally
from tasks.runtime.outcome import Outcome, done, failed, refused, wait
from tasks.runtime.passes import PAUSED, after_passes
from tasks.runtime.retry import read_modify_write
from tasks.runtime.system import Request
from tasks.runtime.values import clock
from tasks.runtime.values.objects import Object, uid_of
from tasks.runtime.values.refs import ObjectRef

REPAIRS = Counter(
    "kubetend_gateway_repairs_total",
    "Statuses written again after someone else changed them.",
    ("controller",),
)
DELAYED_REPAIRS = Counter(
    "kubetend_gateway_repairs_delayed_total",
    "Repairs put off because one object is overwritten too often: a fight.",
    ("controller",),
)

# How long the writes of a message share one check of the leader and the revision. A write spends
# about as long on its way, and a newer revision gives the key another pass in any case.
_SHARED_CHECK = 0.1
_UNPUBLISHED = "nothing is published for it"

NO_LEADER = wait(5, "no leader is active; the next one replays the snapshot")
SUPERSEDED = wait(0, "a newer revision arrived")


@dataclass(frozen=True)
class Preloaded:
    snapshot: Snapshot  # shared by the message's passes
    owners: Owners  # likewise
    run: str  # of Redis; likewise
    intent: Intent
    copy: Object | None


def preload(runtime: Runtime, keys: Sequence[str]) -> dict[str, Preloaded]:
    """The same few round trips, however many keys a message has."""
    configured = runtime.settings.section(GatewaySettings).controllers
    addresses: dict[str, list[str]] = defaultdict(list)
    for key in keys:
        where, _, controller = key.partition("@")
        if controller in configured and where.partition("/")[0] in KINDS:
            addresses[controller].append(where)
    loaded, owners = {}, Owners(runtime)
    for controller, wanted in addresses.items():
        snapshot = Snapshot.of(runtime, controller)
        after_passes(snapshot.save_notes)
        found = list(snapshot.with_copies(wanted, taking=True))
        run = runtime.store.run_id()  # afterwards, so that a restart in between is seen
        for where, intent, copy in found:
            loaded[key_for(where, controller)] = Preloaded(snapshot, owners, run, intent, copy)
    return loaded


def reconcile(runtime: Runtime, request: Request) -> Outcome:
    if not runtime.settings.section(GatewaySettings).writes(KINDS[request.parsed.kind]):
        return done("skipped: gateway.gateway_class_status is off")
    work = _Pass(runtime, request.parsed, request.preloaded)
    try:
        return read_modify_write(work.attempt)
    except Invalid as error:
        return work.refusal(codes.REFUSED, f"{error} Correct the document, or upgrade the CRD.")
    except NotServed as error:  # retried, since no event tells that the CRD is back
        return failed(str(error)).with_findings([work.finding(codes.REFUSED, str(error))])


class _Pass:
    def __init__(self, runtime: Runtime, target: ObjectRef, preloaded: Preloaded) -> None:
        self._runtime = runtime
        self._target = target
        self._kind = KINDS[target.kind]
        self._where = address(*target)
        self._controller = preloaded.snapshot.controller
        self._preloaded: Preloaded | None = preloaded
        self._snapshot = preloaded.snapshot
        self._owners = preloaded.owners
        self._run = preloaded.run
        settings = runtime.settings.section(GatewaySettings)
        self._budget = rules.RepairBudget(settings.repair_burst, settings.repair_interval)

    def attempt(self) -> Outcome:
        first, self._preloaded = self._preloaded, None
        # A copy may start a write, which the server checks. Any other conclusion needs a read.
        if first and first.copy:
            decision = self._decide(first.copy, first.intent)
            if decision.plan.status is not None:
                with suppress(Conflict, NotFound, NotServed):
                    return self._write(first.copy, first.intent, decision, _SHARED_CHECK)
                first = None
        self._snapshot.save_notes()  # before the slow GET, and before notes are read again
        if first:
            intent = first.intent
        else:
            intent = self._snapshot.intents([self._where])[self._where]
            self._run = self._runtime.store.run_id()
        if not (intent.is_wanted or (intent.is_known and self._kind.entries)):
            return done(_UNPUBLISHED)
        try:
            return self._from_live(intent)
        except NotFound:
            self._snapshot.drop_notes([self._where])
            Copies(self._runtime.store).drop([self._where])
            return done("it does not exist")

    def _from_live(self, intent: Intent) -> Outcome:
        target = self._target
        live = self._runtime.kube.get(self._kind.resource, target.namespace, target.name)
        decision = self._decide(live, intent)
        if decision.plan.status is not None:
            return self._write(live, intent, decision, within=0)
        Copies(self._runtime.store).offer(self._where, live)
        if decision.verdict and intent.is_wanted and not decision.plan.obstacle:
            self._remember(intent.note_on(live), live, decision)
        return self._ending(decision, "in sync" if decision.verdict else _UNPUBLISHED)

    def _decide(self, live: Object, intent: Intent) -> Decision:
        planner = Planner(self._runtime, self._controller, self._owners, self._run)
        return planner.decide(self._kind, live, intent)

    def _write(self, live: Object, intent: Intent, decision: Decision, within: float) -> Outcome:
        note = intent.note_on(live)
        is_repair = note.digest == _digest(decision)
        if is_repair and (delay := self._budget.delay(note.full_at, clock.now())):
            self._count(DELAYED_REPAIRS)
            return self._contested(delay, "contested", note)
        if self._runtime.pause.holds("gateway"):
            return PAUSED
        led, stands = self._snapshot.confirm(
            self._where, intent, 0 if decision.plan.removes else within
        )
        if not (led and stands):
            return SUPERSEDED if led else NO_LEADER

        # At the version that was read, which also spares a pass the discovery.
        version = live["apiVersion"].rpartition("/")[2]
        written = self._runtime.kube.update(
            replace(self._kind.resource, version=version),
            {**live, "status": decision.plan.status},
            subresource="status",
        )
        note = self._repaired(note, live) if is_repair else note
        self._remember(note, live, decision)
        if (
            written.get("status") != decision.plan.status
            and self._decide(written, intent).plan.status is not None
        ):
            return self.refusal(
                codes.REFUSED,
                "The server did not keep all of the status. Upgrade the CRD, or leave out the "
                "fields that `kubetend gateway publish --dry-run` still shows.",
            )
        if is_repair and self._budget.delay(note.full_at, clock.now()):
            # The finding stands until a later pass sees that the status has been left alone.
            return self._contested(self._budget.interval, "repaired", note)
        verb = "repaired" if is_repair else "written" if intent.is_wanted else "entries removed"
        return self._ending(decision, verb)

    def _ending(self, decision: Decision, message: str) -> Outcome:
        if obstacle := decision.plan.obstacle:
            return self.refusal(codes.CODES[obstacle.state], obstacle.reason)
        verdict = decision.verdict or {}
        if (service := verdict.get("service")) and not verdict["addresses"]:
            cause = f"Service {service['namespace']}/{service['name']} gives it no address."
            action = "Give the Service a load balancer or externalIPs, or publish `addresses`."
            return done(message).with_findings([self.finding(codes.NO_ADDRESS, cause, action)])
        return done(message)

    def refusal(self, code: Code, cause: str) -> Outcome:
        outcome = refused(f"stale: {cause}" if code is codes.STALE else cause, reason=code.name)
        return outcome.with_findings([self.finding(code, cause)])

    def finding(self, code: Code, cause: str, action: str = "") -> Finding:
        return code.about(self._target, f"{self._controller}: {cause}", action)

    def _contested(self, delay: float, verb: str, note: Note) -> Outcome:
        cause = f"overwritten {note.repairs:,} times; repairs are slowed"
        finding = self.finding(codes.CONTESTED, cause)
        return wait(delay, f"{verb}: {cause}", reason="contested").with_findings([finding])

    def _remember(self, note: Note, live: Object, decision: Decision) -> None:
        new = replace(note, uid=uid_of(live), digest=_digest(decision), owned=decision.plan.owned)
        self._snapshot.hold_note(self._where, new)

    def _repaired(self, note: Note, live: Object) -> Note:
        now = clock.now()
        full_at = self._budget.spend(note.full_at, now)
        self._count(REPAIRS)
        if self._budget.delay(full_at, now):
            events.emit(
                self._runtime.kube,
                live,
                "StatusContested",
                f"Another writer keeps changing the status of {self._controller}, so "
                "repairs are slowed. Look for it in metadata.managedFields.",
                warning=True,
                occasion=str(now // 3600),
            )
        return replace(note, repairs=note.repairs + 1, full_at=full_at)

    def _count(self, metric: Counter) -> None:
        with Tally(self._runtime.store) as tally:
            tally.count(metric, self._controller)


def _digest(decision: Decision) -> str:
    content = orjson.dumps(decision.verdict, option=orjson.OPT_SORT_KEYS)
    return hashlib.blake2b(content, digest_size=8).hexdigest()
