"""The gateway system's names and wiring."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tasks.gateway.codes import CODES
from tasks.gateway.compute import triggers
from tasks.gateway.jobs import ASSESS, AUDIT, COMPUTE, RECONCILE, RESYNC
from tasks.gateway.kinds import CLASSES, GRANTS, GROUP, JUDGED, KINDS
from tasks.gateway.publish import observer, publisher, reconciler
from tasks.gateway.settings import GatewaySettings
from tasks.runtime.context import Runtime
from tasks.runtime.findings.report import NotChecked, Report
from tasks.runtime.kube import events
from tasks.runtime.metrics import Gauge, Sample
from tasks.runtime.settings import Settings
from tasks.runtime.system import Call, Periodic, Permission, System, Watch
from tasks.runtime.values.objects import Object
from tasks.runtime.values.text import plural

if TYPE_CHECKING:
    from tasks.runtime.reading.reader import Reader


def _publish(
    runtime: Runtime, document: Any = None, *, partial: bool = False, reset_revision: bool = False
) -> Object:
    from tasks.gateway.publish.document import (  # only a publish pays for the models
        read_text,
        validate,
    )

    read: Callable[..., Any] = read_text if isinstance(document, str) else validate
    checked = read(document, "The document", runtime.settings, partial=partial)
    checked = replace(checked, resets_revision=reset_revision)
    return publisher.publish(RECONCILE, ASSESS, runtime, checked).as_json()


PUBLISH = Call(
    "kubetend.gateway.publish",
    _publish,
    "Stores a `document` of statuses, given as a mapping or as YAML or JSON text, and enqueues "
    "the objects that need a write. `partial` and `reset_revision` act as the flags do.",
)


def _published(runtime: Runtime) -> list[Sample]:
    return [((each.controller,), each.size()) for each in observer.snapshots(runtime)]


def _present(runtime: Runtime) -> list[Sample]:
    return [((each.controller,), int(bool(each.head()))) for each in observer.snapshots(runtime)]


METRICS = (
    Gauge("kubetend_gateway_objects", "Objects in the snapshot.", ("controller",), _published),
    Gauge(
        "kubetend_gateway_snapshot_present",
        "1 while Redis holds a snapshot; 0 means publish again.",
        ("controller",),
        _present,
    ),
    reconciler.REPAIRS,
    reconciler.DELAYED_REPAIRS,
)


def _permissions(settings: Settings) -> list[Permission]:
    section = settings.section(GatewaySettings)
    read = ("get", "list", "watch")
    rules = [Permission("", ("services",), read), events.PERMISSION]
    for kind in KINDS.values():
        group, resource = kind.resource.group, kind.resource.plural
        scope: Any = "cluster" if kind is CLASSES else "served"
        rules.append(Permission(group, (resource,), read, scope))
        if section.writes(kind):
            rules.append(Permission(group, (f"{resource}/status",), ("update",), scope))
    return [*(rules if section.controllers else []), *_checking_permissions(section)]


def _checking_permissions(section: GatewaySettings) -> Iterator[Permission]:
    """The audit lists and gets; only computing watches."""
    for is_on, listed, named in (
        (section.audit, ("get", "list"), ("get",)),
        (section.compute, ("get", "list", "watch"), ("get", "list", "watch")),
    ):
        if is_on:
            yield Permission("", ("namespaces",), listed, "cluster")
            yield Permission(GROUP, (GRANTS.plural,), listed)
            yield Permission("", ("configmaps",), named)
            if section.read_secrets:
                yield Permission("", ("secrets",), named)
    if section.audit:
        yield Permission("", ("services",), ("list",))
        for kind in JUDGED:
            scope: Any = "cluster" if kind is CLASSES else "served"
            yield Permission(GROUP, (kind.resource.plural,), ("list",), scope)


def _watches(runtime: Runtime) -> Iterator[Watch]:
    yield from observer.watches(RECONCILE, RESYNC, runtime)
    yield from triggers.watches(COMPUTE, runtime)


def _summary(runtime: Runtime) -> str:
    parts = [
        f"{snapshot.controller}: revision {head.revision}, {plural(snapshot.size(), 'object')}"
        if (head := snapshot.head())
        else f"{snapshot.controller}: computed"
        if snapshot.computes
        else f"{snapshot.controller}: no snapshot, publish again"
        for snapshot in observer.snapshots(runtime)
    ]
    if runtime.settings.section(GatewaySettings).audit:
        parts.append("auditing")
    return "; ".join(parts) or "idle: gateway.controllers is empty"


def _check(runtime: Runtime, reader: "Reader") -> Callable[[], Report]:
    from tasks.gateway.check.reading import Reading, why_no_secrets

    needed = (KINDS[kind].resource for kind in ("Gateway", "HTTPRoute"))
    if reader.kube and not reader.files and not any(map(reader.kube.serves, needed)):
        absent = NotChecked("gateway", "Routes", "The cluster has no Gateway API.")
        return lambda: Report(not_checked=[absent])
    return Reading(reader, why_no_secrets(runtime)).report


def _not_checked(runtime: Runtime) -> Iterator[NotChecked]:
    if not runtime.settings.section(GatewaySettings).audit:
        yield NotChecked("gateway", "Routes", "The audit is off.", "Set gateway.audit to true.")


SYSTEM = System(
    "gateway",
    GatewaySettings,
    jobs=(RECONCILE, RESYNC, ASSESS, COMPUTE, AUDIT),
    permissions=_permissions,
    summary=_summary,
    watches=_watches,
    periodic=[
        Periodic(job, lambda s: s.section(GatewaySettings).interval) for job in (RESYNC, AUDIT)
    ],
    calls=(PUBLISH,),
    metrics=METRICS,
    findings=CODES,
    check=_check,
    not_checked=_not_checked,
    custom_resources=[kind.resource for kind in KINDS.values()],
)
