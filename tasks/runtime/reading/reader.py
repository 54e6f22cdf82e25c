"""Reads each kind once for every system that asks, and records what it could not read.

Objects are handed on one at a time and never kept, so memory goes only to what systems reduce them
to. Several systems may get the same object, so none may change it.
"""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from tasks.runtime.config.documents import source_name
from tasks.runtime.errors import BadInput, Forbidden, NotFound, NotServed
from tasks.runtime.findings.finding import Finding
from tasks.runtime.findings.report import Report
from tasks.runtime.operation import Operation, Progress
from tasks.runtime.reading import codes
from tasks.runtime.reading.collector import collector_paused
from tasks.runtime.reading.coverage import Coverage, plural_of
from tasks.runtime.reading.files import Files
from tasks.runtime.reading.makers import Makers
from tasks.runtime.reading.manifests import Found
from tasks.runtime.values.objects import NAMESPACES, Object, Resource, dig
from tasks.runtime.values.refs import ObjectRef

if TYPE_CHECKING:
    from tasks.runtime.kube import Kube

R = TypeVar("R", bound=Report)
Scopes = Sequence[str | None]  # namespaces; None is all of them

SILENCE = "kubetend.io/silence"
_COUNT_EVERY = 500


class Reader:
    """Of the cluster, of files, or of files laid over the cluster.

    `scopes` are the namespaces that may be read. `namespace` is the one that the user named: it
    must exist, and it is read by itself where the others may not be.
    """

    def __init__(
        self,
        kube: Kube | None,
        scopes: Scopes = (None,),
        *,
        files: Sequence[str] = (),
        namespace: str | None = None,
        advice: str = "Correct the file.",
        exclude: Sequence[str] = (),
    ) -> None:
        self.kube = kube
        self.scopes = scopes
        self.files = files
        self.namespace = namespace
        self.default_namespace = namespace or "default"  # of manifests that name none
        self._files, self._variant = Files(files, exclude, advice), 0
        self._silences: dict[str, set[str]] = {}  # by subject, as are the places
        self._places: dict[str, tuple[str, int]] = {}
        self._subscriptions: list[Subscription] = []
        self._has_begun = False

    @property
    def chosen_scopes(self) -> Scopes:
        """For a system whose findings in one namespace do not depend on the others."""
        return [self.namespace] if self.namespace else self.scopes

    @property
    def makers(self) -> Makers:
        """What may exist, although the files do not define it."""
        return self._files.notes.makers

    def variants(self) -> Iterator[Reader]:
        """Itself, and once it has read, a reader for each further variant of the files."""
        yield self
        for variant in range(1, len(self._files.variants)):
            gc.collect(0)  # the last variant's cycles, since commands turn the collector off
            other = copy(self)
            other._variant, other._subscriptions, other._has_begun = variant, [], False
            yield other

    def finished(self, report: R) -> R:
        """With the files' own faults and gaps, each finding's place, and objects' silences."""
        own = self._files.report().within(self.namespace)
        findings = [*own.findings, *map(self._placed, report.findings)]
        gaps = [*report.not_checked, *own.not_checked]
        report = replace(
            report, findings=[*dict.fromkeys(findings)], not_checked=[*dict.fromkeys(gaps)]
        )
        return report.silencing(self.is_silenced)

    def is_silenced(self, finding: Finding) -> bool:
        names = self._silences.get(finding.subject, ())
        return finding.code in names or f"{finding.system}/{finding.code}" in names

    def _placed(self, finding: Finding) -> Finding:
        place = None if finding.file else self._places.get(finding.subject)
        return replace(finding, file=place[0], line=place[1]) if place else finding

    def _note(self, found: Found) -> None:
        metadata = found.obj.get("metadata")
        silence = dig(metadata, "annotations", SILENCE)
        is_manifest = found.source not in ("", source_name("-")) and not dig(metadata, "uid")
        if silence or is_manifest:
            namespace, name = dig(metadata, "namespace"), str(dig(metadata, "name"))
            for home in [str(namespace)] if namespace else ["", self.default_namespace]:
                subject = str(ObjectRef(found.obj["kind"], home, name))
                if silence:
                    self._silences[subject] = set(str(silence).replace(",", " ").split())
                if is_manifest:
                    self._places[subject] = found.source, found.line

    def _hand_over(self, found: Found, subscription: Subscription) -> None:
        """In a folder, an object that a system cannot read does not stop the others."""
        try:
            subscription.add(found)
        except BadInput as error:
            notes = self._files.notes
            if self._files.is_named(found):
                raise
            if not any((f.file, f.line) == found[1:] for f in notes.findings[-1:]):
                notes.fault(codes.BROKEN_FILE, found.source, found.line, str(error))

    def subscribe(
        self,
        system: str,
        add: Callable[[Found], None],
        *,
        every_kind: bool = False,
        before_files: Callable[[], None] = lambda: None,
    ) -> Subscription:
        """With `every_kind`, `add` gets all that the files hold, and not only what it wants."""
        self._subscriptions.append(Subscription(self, system, add, every_kind, before_files))
        return self._subscriptions[-1]

    def serves(self, system: str) -> bool:
        """So that a system can leave to another what both would report."""
        return any(each.coverage.system == system for each in self._subscriptions)

    def read(self) -> Operation[None]:
        """All that is wanted by now. The cluster can be asked for more later; files cannot."""
        is_first, self._has_begun = not self._has_begun, True
        with collector_paused():
            if self.kube:
                if is_first and self.namespace and not self.files:
                    require_namespace(self.kube, self.namespace)
                yield from self._read_cluster(self.kube)
            if self.files and is_first:
                yield from self._read_files()

    def _read_cluster(self, kube: Kube) -> Operation[None]:
        askers: dict[Resource, dict[Subscription, set[str | None]]] = {}
        for subscription in self._subscriptions:
            for resource, scopes in subscription.take_wanted().items():
                askers.setdefault(resource, {})[subscription] = scopes
        for resource, asked in askers.items():
            scopes = set().union(*asked.values())
            if None in scopes:
                if (yield from self._list(kube, resource, None, asked)):
                    continue
                if resource.namespaced and self.namespace:
                    scopes.add(self.namespace)
            for scope in sorted(filter(None, scopes)):
                yield from self._list(kube, resource, scope, asked)

    def _list(
        self,
        kube: Kube,
        resource: Resource,
        scope: str | None,
        asked: dict[Subscription, set[str | None]],
    ) -> Operation[bool]:
        """Whether the list was allowed."""
        takers = {s: own for s, own in asked.items() if not scope or own & {scope, None}}
        count = 0
        try:
            for page in kube.pages(resource, scope):
                for obj in page["items"]:
                    self._note(Found(obj, "", 0))
                    for taker, own in takers.items():
                        if None in own or obj["metadata"].get("namespace") in own:
                            taker.add(Found(obj, "", 0))
                count += len(page["items"])
                yield Progress(f"Reading {plural_of(resource)}: {count:,}", "count")
        except (NotServed, Forbidden) as error:
            # RBAC also refuses a kind that the cluster does not have.
            if isinstance(error, Forbidden) and kube.serves(resource):
                for taker, own in takers.items():
                    if scope or None in own:
                        taker.refused("list", resource, scope, error)
                return False
            for taker in takers:
                taker.unserved.add(resource.kind)
        for taker, own in takers.items():
            for namespace in [scope] if scope else own:
                taker.coverage.cover(resource.kind, namespace)
        return True

    def _read_files(self) -> Operation[None]:
        for subscription in self._subscriptions:
            subscription.before_files()
        held, namespaces = set(), set()
        objects = self._files.read(self._variant, self.default_namespace)
        for count, found in enumerate(objects, 1):
            kind, version = found.obj["kind"], found.obj.get("apiVersion")
            group = str(version).rpartition("/")[0] if version else None
            held.add((group, kind))
            namespaces.add(str(dig(found.obj, "metadata", "namespace") or self.namespace))
            self._note(found)
            for subscription in self._subscriptions:
                if subscription.every_kind or subscription.takes(group, kind):
                    self._hand_over(found, subscription)
            if count % _COUNT_EVERY == 0:
                yield Progress(f"Reading objects: {count:,}", "count")
        self._files.unread.discard(self._variant)
        if self.kube:
            return
        if self.namespace and namespaces and self.namespace not in namespaces:
            raise BadInput(f"The files hold nothing in namespace {self.namespace}. Check -n.")
        held |= {(None, kind) for kind in self._files.objects.listed_kinds}
        for subscription in self._subscriptions:
            for resource in subscription.take_wanted():
                if held & {(resource.group, resource.kind), (None, resource.kind)}:
                    subscription.coverage.cover(resource.kind)
                else:
                    why, action = "The files hold none.", "Give them with -f."
                    subscription.coverage.miss(resource, None, why, action)


class Subscription:
    """One system's part of a reading."""

    def __init__(
        self,
        reader: Reader,
        system: str,
        add: Callable[[Found], None],
        every_kind: bool,
        before_files: Callable[[], None],
    ) -> None:
        self.reader = reader
        self.add = add
        self.every_kind = every_kind
        self.before_files = before_files
        self.coverage = Coverage(system)
        self.unserved: set[str] = set()  # kinds that have no CRD here, and so count as read
        self._wanted: dict[Resource, set[str | None]] = {}
        self._groups: dict[str, str] = {}  # of each kind that was ever wanted

    def want(self, resources: Iterable[Resource], scopes: Scopes | None = None) -> None:
        """They come at the reader's next `read`, kind by kind in this order."""
        for resource in resources:
            self._groups[resource.kind] = resource.group
            for scope in (scopes or self.reader.scopes) if resource.namespaced else [None]:
                if not self.coverage.knows(resource.kind, scope):
                    self._wanted.setdefault(resource, set()).add(scope)

    def takes(self, group: str | None, kind: str) -> bool:
        return kind in self._groups and group in (None, self._groups[kind])

    def take_wanted(self) -> dict[Resource, set[str | None]]:
        wanted, self._wanted = self._wanted, {}
        return wanted

    def find(self, resource: Resource, namespace: str | None, name: str) -> Object | None:
        """One object of the cluster. None also if it may not be read, which the coverage notes."""
        with self.trying("get", resource, namespace) as kube:
            return kube.find(resource, namespace, name) if kube else None
        return None

    @contextmanager
    def trying(self, verb: str, resource: Resource, namespace: str | None) -> Iterator[Kube | None]:
        """For a narrower read than `want` makes. A refusal ends the block, and is noted."""
        try:
            with suppress(NotServed):
                yield self.reader.kube
        except Forbidden as error:
            self.refused(verb, resource, namespace, error)

    def refused(
        self, verb: str, resource: Resource, namespace: str | None, error: Forbidden
    ) -> None:
        name = ".".join(filter(None, (resource.plural, resource.group)))
        why = f"There is no right to {verb} them: {error.detail.rstrip('.')}."
        self.coverage.miss(resource, namespace, why, f"Grant `{verb}` on {name}.")


def require_namespace(kube: Kube, name: str) -> None:
    """Lists in a namespace that does not exist are empty, which would pass for clean."""
    with suppress(Forbidden):  # then the user's rights come from that namespace itself
        if not kube.find(NAMESPACES, None, name):
            raise NotFound(f"There is no namespace {name}. Check -n, and the context.")
