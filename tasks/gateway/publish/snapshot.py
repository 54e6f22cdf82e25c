"""The published statuses, in Redis. No key expires, and none outgrows the objects it names.

Under `<prefix>:gateway:`, where objects are named by their address:

    head:<controller>      the revision, and when the last complete document was stored
    verdicts:<controller>  hash, object -> its verdict and the Redis run that stored it
    gateways:<controller>  hash, Gateway -> the Service that it follows, or ""
    left:<controller>      hash, object -> its UID, for those that the complete document lacks

Those four are the snapshot, and change together. Losing it means "unknown": nothing is written or
removed until the next publish.

    computed:<controller>  hash, like verdicts, for `gateway.compute`. It is computed again if lost.
    notes:<controller>     hash, object -> Note. Losing it leaves a retired condition in place.
"""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

from tasks.gateway.kinds import GATEWAYS, MOST_OBJECTS, address, kind_at
from tasks.gateway.publish.copies import Copies
from tasks.gateway.publish.intent import Head, Intent, Note
from tasks.gateway.settings import GatewaySettings
from tasks.runtime.context import Runtime
from tasks.runtime.errors import Refused
from tasks.runtime.store.connection import Store, decode, encode, set_all
from tasks.runtime.values.batches import REDIS_BATCH, batches
from tasks.runtime.values.objects import Object

if TYPE_CHECKING:
    from tasks.gateway.publish.document import Document

# To the client, one script costs much less than a pipeline.
_READ = """
local found = {redis.call('GET', KEYS[1]), redis.call('EXISTS', KEYS[2])}
for i = 3, #KEYS do found[i] = redis.call('HMGET', KEYS[i], unpack(ARGV)) end
"""
_TAKE_COPIES = """
for i, where in ipairs(ARGV) do
  if found[3][i] then redis.call('HDEL', KEYS[6], where) end
end
"""
_CONFIRM = """
if ARGV[1] then redis.call('HSET', KEYS[3], unpack(ARGV)) end
return {redis.call('GET', KEYS[1]), redis.call('EXISTS', KEYS[2])}
"""


@dataclass(frozen=True)
class Stored:
    head: Head
    repeated: bool
    changed: list[str]
    removed: list[str]
    restored: bool  # it is the first document, or the first complete one since Redis started


class _Look(NamedTuple):
    """The head, and whether a leader was active, when Redis was last asked."""

    at: float
    head: str | None
    led: bool


class Snapshot:
    """One controller's published statuses."""

    def __init__(self, store: Store, controller: str, *, computes: bool = False) -> None:
        self.controller = controller
        self.computes = computes
        self._computed = store.key("gateway", "computed", controller)
        self._leader = store.key("leader")
        self._store = store
        self._redis = store.redis
        self._head, self._verdicts, self._gateways, self._left, self._notes = (
            store.key("gateway", part, controller)
            for part in ("head", "verdicts", "gateways", "left", "notes")
        )
        self._held: deque[tuple[str, str]] = deque()  # notes not yet saved; threads share it
        self._look = _Look(float("-inf"), None, False)

    @classmethod
    def of(cls, runtime: Runtime, controller: str) -> Snapshot:
        computes = controller in runtime.settings.section(GatewaySettings).compute
        return cls(runtime.store, controller, computes=computes)

    def head(self) -> Head | None:
        return _head(self._redis.get(self._head))

    def size(self) -> int:
        return int(self._redis.hlen(self._verdicts))

    def addresses(self) -> list[str]:
        return list(self._redis.hkeys(self._verdicts))

    def computed_addresses(self) -> list[str]:
        return list(self._redis.hkeys(self._computed))

    def gateways(self) -> dict[str, str]:
        return dict(self._redis.hgetall(self._gateways))

    def intents(self, addresses: Iterable[str]) -> dict[str, Intent]:
        return {where: intent for where, intent, _ in self._read(_READ, addresses)}

    def with_copies(
        self, addresses: Iterable[str], *, taking: bool = False
    ) -> Iterator[tuple[str, Intent, Object | None]]:
        """`taking` drops the published objects' copies, which writes are about to make outdated."""
        script = _READ + _TAKE_COPIES if taking else _READ
        for where, intent, (copy,) in self._read(script, addresses, Copies(self._store).key):
            yield where, intent, decode(copy)["object"] if copy else None

    def _read(
        self, script: str, addresses: Iterable[str], *hashes: str
    ) -> Iterator[tuple[str, Intent, list[str | None]]]:
        """Each address with its intent, and with its fields in those other hashes."""
        keys = (self._head, self._leader, self._verdicts, self._left, self._notes, *hashes)
        keys += (self._computed,) if self.computes else ()
        for batch in batches(addresses):
            asked = time.monotonic()
            text, led, *columns = self._redis.eval(
                f"{script}return found", len(keys), *keys, *batch
            )
            self._look = _Look(asked, text, bool(led))
            head = _head(text) or Head(0, "", 0)
            for where, record, left_uid, noted, *others in zip(batch, *columns, strict=True):
                note = Note(**decode(noted)) if noted else Note()
                if record:
                    intent = Intent(**decode(record), note=note, head=text)
                else:
                    run, at = head.complete_run, head.complete_at
                    intent = Intent(None, run, at, left_uid or "", note, text)
                if self.computes:
                    own = decode(computed) if (computed := others.pop()) else {}
                    intent = replace(intent, computes=True, **own)
                yield where, intent, others

    def store_computed(self, verdicts: Mapping[str, Object]) -> set[str]:
        """Replaces the computed verdicts. Returns the addresses of those that changed."""
        run = self._store.run_id()
        old = dict(self._redis.hscan_iter(self._computed, count=REDIS_BATCH))
        new = ((w, encode({"computed": v, "computed_run": run})) for w, v in verdicts.items())
        changed = {where: text for where, text in new if text != old.get(where)}
        set_all(self._redis, self._computed, changed.items())
        for batch in batches(old.keys() - verdicts.keys()):
            self._redis.hdel(self._computed, *batch)
        return set(changed)

    def store(self, document: Document) -> Stored:
        """All of it or nothing. A publish that overlaps another starts again."""
        stored: Stored = self._redis.transaction(
            lambda pipeline: self._replace(pipeline, document), self._head, value_from_callable=True
        )
        return stored

    def _replace(self, pipeline: Any, document: Document) -> Stored:
        run, verdicts = self._store.run_id(), document.verdicts
        seconds, microseconds = pipeline.time()
        before = _head(pipeline.get(self._head))
        head = Head.after(before, document, seconds + microseconds / 1e6, run)
        old = {
            where: decode(text)
            for batch in batches(self.addresses() if document.complete else verdicts)
            for where, text in zip(batch, pipeline.hmget(self._verdicts, batch), strict=True)
            if text
        }
        if not document.complete and self.size() + len(verdicts) - len(old) > MOST_OBJECTS:
            raise Refused(
                f"{self.controller}: the snapshot would exceed {MOST_OBJECTS:,} objects. "
                "Publish a complete document, which drops those that are gone."
            )
        removed = [where for where in old if where not in verdicts]
        changed = [w for w in verdicts if w not in old or old[w]["verdict"] != verdicts[w]]
        records = ((w, {"verdict": verdict, "run": run}) for w, verdict in verdicts.items())
        repeated = bool(before and (before.revision, before.digest) == (head.revision, head.digest))

        pipeline.multi()
        pipeline.set(self._head, encode(vars(head)))
        set_all(pipeline, self._verdicts, ((w, encode(r)) for w, r in records if r != old.get(w)))
        for batch in batches(removed):
            pipeline.hdel(self._verdicts, *batch)
            pipeline.hdel(self._gateways, *batch)
        gateways = (where for where in changed if kind_at(where) is GATEWAYS)
        set_all(pipeline, self._gateways, ((w, _service_of(verdicts[w])) for w in gateways))
        if document.complete and not repeated:
            pipeline.unlink(self._left)
        set_all(pipeline, self._left, ((w, old[w]["verdict"]["uid"]) for w in removed))
        restored = before is None or before.complete_run != head.complete_run
        return Stored(head, repeated, changed, removed, restored)

    def add_left(self, uids: Mapping[str, str]) -> None:
        set_all(self._redis, self._left, uids.items())

    def confirm(self, where: str, intent: Intent, within: float) -> tuple[bool, bool]:
        """Just before a write: whether a leader is active, and whether the intent still stands.

        An answer from the last `within` seconds will do. Asking also saves the notes that are held.
        """
        look, now = self._look, time.monotonic()
        if now - look.at >= within:
            keys = (self._head, self._leader, self._notes)
            with self._taking_notes() as notes:
                head, led = self._redis.eval(_CONFIRM, len(keys), *keys, *chain(*notes))
            look = self._look = _Look(now, head, bool(led))
        if look.head == intent.head:
            return look.led, True
        newest = self.intents([where])[where]
        # A later complete document that still lacks the object only confirms its withdrawal.
        stands = newest.verdict == intent.verdict and bool(newest.verdict or newest.complete_at)
        return look.led, stands and newest.run == intent.run

    def notes(self) -> dict[str, Note]:
        found = self._redis.hscan_iter(self._notes, count=REDIS_BATCH)
        return {where: Note(**decode(text)) for where, text in found}

    def hold_note(self, where: str, note: Note) -> None:
        """It goes with the next `confirm`, which saves a round trip, or with `save_notes`."""
        self._held.append((where, encode(vars(note))))

    def save_notes(self) -> None:
        with self._taking_notes() as notes:
            set_all(self._redis, self._notes, notes)

    @contextmanager
    def _taking_notes(self) -> Iterator[list[tuple[str, str]]]:
        taken = []
        with suppress(IndexError):
            while True:
                taken.append(self._held.popleft())
        try:
            yield taken
        except BaseException:
            self._held.extendleft(reversed(taken))
            raise

    def drop_notes(self, addresses: Iterable[str]) -> None:
        for batch in batches(addresses):
            self._redis.hdel(self._notes, *batch)

    def without_notes(self, addresses: Iterable[str]) -> list[str]:
        return [
            where
            for batch in batches(addresses)
            for where, text in zip(batch, self._redis.hmget(self._notes, batch), strict=True)
            if not text
        ]


def _head(text: str | None) -> Head | None:
    return Head(**decode(text)) if text else None


def _service_of(verdict: Object) -> str:
    service = verdict.get("service")
    return address("Service", service["namespace"], service["name"]) if service else ""
