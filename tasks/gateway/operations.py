"""What a user can ask of the gateway system. The rules are imported late, for a quick publish."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from tasks.gateway import codes
from tasks.gateway.jobs import ASSESS, RECONCILE
from tasks.gateway.kinds import key_for
from tasks.gateway.publish import publisher, survey
from tasks.gateway.publish.document import Document, read_file, require_configured
from tasks.gateway.publish.schema import json_schema as json_schema
from tasks.gateway.publish.snapshot import Snapshot
from tasks.gateway.publish.survey import FINE
from tasks.gateway.report import ControllerStatus, Published, StatusReport, about_snapshot, tally
from tasks.gateway.settings import GatewaySettings
from tasks.runtime.context import Runtime
from tasks.runtime.errors import BadInput, Refused, Unreachable
from tasks.runtime.findings.report import NotChecked, of_variants
from tasks.runtime.fleet.client import Fleet, Unfinished
from tasks.runtime.operation import Operation, Progress
from tasks.runtime.outcome import Outcome
from tasks.runtime.values.refs import ObjectRef
from tasks.runtime.values.text import plural

if TYPE_CHECKING:
    from tasks.gateway.check.inventory import Inventory
    from tasks.gateway.compare.reading import IngressReading
    from tasks.gateway.report import CheckReport, CompareReport, IngressTrace, Trace
    from tasks.runtime.reading.reader import Reader

_RETRIES_AWAITED = 5.0  # seconds that a failed write gets to succeed before it is reported
_NO_SECRETS = "--no-secrets was given."


def check(reader: Reader, secrets: bool) -> Operation[CheckReport]:
    """The objects and the tree are those of the files' first variant."""
    from tasks.gateway.check.reading import Reading

    reports = []
    for variant in reader.variants():
        reading = Reading(variant, "" if secrets else _NO_SECRETS)
        ingresses = _ingress_reading(variant) if variant.kube and variant.files else None
        yield from variant.read()
        reports.append(_beside_ingresses(reading.report(), reading.before, ingresses))
    report = replace(reports[0], **vars(of_variants(reports)))
    denied = [
        codes.NOT_CHECKED.about(ObjectRef("kind", "", gap.what), gap.why, gap.action)
        for gap in (reading.inventory.coverage.not_checked() if reader.kube else ())
        if not reader.namespace or gap.namespace == reader.namespace
    ]
    report = replace(report, findings=[*report.findings, *denied], namespace=reader.namespace)
    return report.within(reader.namespace)


def _ingress_reading(reader: Reader) -> IngressReading:
    from tasks.gateway.compare.reading import IngressReading

    return IngressReading(reader)


def _beside_ingresses(
    report: CheckReport, before: Inventory | None, ingresses: IngressReading | None
) -> CheckReport:
    """Says that the files' Ingresses are not judged, and what a change takes from any Ingress."""
    findings, gaps = [*report.findings], [*report.not_checked]
    if count := len(report.analysis.inventory.items["Ingress.networking.k8s.io"]):
        what, action = plural(count, "Ingress", "Ingresses"), "Run `kubetend gateway compare`."
        gaps.append(NotChecked("gateway", what, "Only the Gateway API is judged here.", action))
    if before and ingresses:
        from tasks.gateway.compare import takeovers

        findings += takeovers.check(ingresses.controllers(), before, report.analysis)
        gaps += ingresses.not_checked("Ingress")
    return replace(report, findings=findings, not_checked=gaps)


def compare(
    reader: Reader,
    secrets: bool,
    requests: str | None = None,
    gateway: str | None = None,
    ingress_class: str | None = None,
) -> Operation[CompareReport]:
    """`requests` is a file of URLs, or an access log."""
    from tasks.gateway.check.reading import Reading
    from tasks.gateway.check.statuses.analysis import analyse
    from tasks.gateway.check.traffic.trace import named_gateway
    from tasks.gateway.compare import logs, rules
    from tasks.gateway.compare.reading import IngressReading
    from tasks.gateway.compare.routes import Routes
    from tasks.runtime.reading.collector import collector_paused

    if requests == "-" and "-" in reader.files:
        raise BadInput("-f and --requests cannot both read standard input. Give one as a file.")
    reports, traffic = [], None
    for variant in reader.variants():
        reading = Reading(variant, "" if secrets else _NO_SECRETS)
        ingresses = IngressReading(variant, policies=True)
        yield from variant.read()
        with collector_paused():
            analysis = analyse(reading.finish())
            gateways = analysis.gateways
            chosen = [named_gateway(gateways, gateway)] if gateway and gateways else gateways
            routes = Routes(analysis, ingresses.policies, chosen)
            if requests and not traffic:
                traffic = logs.read(requests, routes.parameters())
            controllers = ingresses.controllers(ingress_class)
            known = ingresses.ingresses
            report = rules.compare(known, controllers, routes, traffic, reader.namespace)
        denied = reading.inventory.coverage.not_checked() if reader.kube else []
        gaps = [*denied, *ingresses.not_checked(), *report.not_checked]
        reports.append(replace(report, not_checked=gaps))
    return rules.CompareReport(**vars(of_variants(reports))).within(reader.namespace)


def trace(
    reader: Reader,
    secrets: bool,
    request: tuple[str, str, Sequence[str]],
    gateway: str | None,
    ingress: bool = False,
    ingress_class: str | None = None,
) -> Operation[Trace | IngressTrace]:
    """`request` is a URL, a method and header lines. Unless one side is chosen, routes go first."""
    from tasks.gateway.check.reading import Reading
    from tasks.gateway.check.statuses.analysis import analyse
    from tasks.gateway.check.traffic.trace import follow, parse_request
    from tasks.gateway.compare import trace as of_ingresses
    from tasks.gateway.compare.reading import IngressReading

    if (ingress := ingress or bool(ingress_class)) and gateway:
        raise BadInput("A trace goes through a Gateway or through Ingresses. Choose one.")
    parsed = parse_request(*request)
    reading = Reading(reader, "" if secrets else _NO_SECRETS)
    ingresses = IngressReading(reader)
    yield from reader.read()
    analysis = analyse(reading.finish())
    others = [] if gateway else of_ingresses.follow(ingresses.controllers(ingress_class), parsed)
    serving = [each for each in others if each.answer.status != 404]
    if not ingress and (analysis.gateways or not others):
        result = follow(analysis, parsed, gateway)
        if result.match or not serving:
            idle = [each for each in result.backends if reading.is_ready(each.key) is False]
            result.notes += [f"{each} has no ready endpoint, so expect 503." for each in idle]
            result.notes += [
                f"{each.answer.place} takes it too. Trace that with --ingress." for each in serving
            ]
            return result
        serving[0].notes.append("No route takes it. Trace that with --gateway.")
    chosen = of_ingresses.only(others, ingresses.left_out())
    for target, _ in chosen.answer.shares:
        if ingresses.lacks(target.key) or reading.is_ready(target.key) is False:
            chosen.notes.append(f"{target} is missing or has no ready endpoint, so expect 503.")
    return chosen


def status(runtime: Runtime, controller: str | None) -> StatusReport:
    if controller:
        require_configured(controller, runtime.settings)
    names = [controller] if controller else runtime.settings.section(GatewaySettings).controllers
    found = [_status_of(runtime, Snapshot.of(runtime, name)) for name in names]
    idle = NotChecked("gateway", "Statuses", "The system is idle.", "Set gateway.controllers.")
    return StatusReport(
        findings=[finding for each in found for finding in each.findings()],
        not_checked=[] if names else [idle],
        checked=names,
        controllers=found,
    )


def _status_of(runtime: Runtime, snapshot: Snapshot) -> ControllerStatus:
    name, head, run = snapshot.controller, snapshot.head(), runtime.store.run_id()
    computed = snapshot.computes and bool(snapshot.computed_addresses())
    objects = survey.compare_stored(RECONCILE, runtime, snapshot, head) if head or computed else []
    pruning = computed or bool(head and head.complete_run == run)
    advice = "".join(f"{f.message} {f.action}" for f in about_snapshot(name, head, run, computed))
    return ControllerStatus(name, head, objects, pruning, computed, advice)


def read_document(fleet: Fleet, path: str, partial: bool, reset: bool) -> Operation[Document]:
    if "gateway" not in (settings := fleet.runtime_or_own.settings).systems:
        fleet.require("gateway")
    document = read_file(path, settings, partial=partial)
    if rejected := document.rejected:
        yield from (Progress(line, "warning") for line in "\n".join(rejected).split("\n"))
        yield Progress(f"{plural(len(rejected), 'object')} left out, so nothing is pruned.")
    return replace(document, resets_revision=reset)


def preview(fleet: Fleet, document: Document) -> Published:
    objects = survey.preview(fleet.runtime, document)
    writes = plural(sum(bool(each.changes) for each in objects), "object")
    about = {"controllerName": document.controller, "revision": document.revision, "dryRun": True}
    return Published(
        f"Revision {document.revision} would write {writes}. Nothing was stored.",
        {**about, "objects": [vars(each) for each in objects]},
        any(each.state not in (*FINE, "pending", "missing") for each in objects),
        [each for each in objects if each.changes or each.state not in FINE],
    )


def publish(fleet: Fleet, document: Document, timeout: float | None) -> Operation[Published]:
    """With no timeout, it does not wait for the writes."""
    receipt = publisher.publish(RECONCILE, ASSESS, runtime := fleet.runtime_or_own, document)
    stored = (
        f"Revision {document.revision} of {document.controller} "
        f"{'was already' if receipt.repeated else 'is'} stored: "
        f"{plural(len(document.verdicts), 'object')}, {len(receipt.queued):,} queued."
    )
    if timeout is None:
        return Published(stored, receipt.as_json(), fails=False)
    yield Progress(stored)
    try:
        fleet.require("gateway")
        outcomes = yield from _await_writes(fleet, receipt, timeout)
    except Unreachable as error:
        raise Unreachable(f"{error} It will then write the stored revision.") from error
    objects = survey.after_publish(runtime, document, receipt.queued, outcomes)
    synced = len(document.verdicts.keys() - {each.object for each in objects})
    states = [{"object": f.object, "state": f.state, "detail": f.detail} for f in objects]
    return Published(
        f"{tally(objects, synced)}.",
        {**receipt.as_json(), "synced": synced, "findings": states},
        any(each.state not in (*FINE, "missing") for each in objects),
        [each for each in objects if each.state not in FINE],
    )


def _await_writes(
    fleet: Fleet, receipt: publisher.Receipt, timeout: float
) -> Operation[dict[str, Outcome]]:
    """The last outcome of each queued key that has had a pass."""
    failed_at: dict[str, float] = {}

    def is_over(key: str, answer: Outcome | None) -> bool:
        if answer and answer.reason == "paused":
            raise Refused("The gateway system is paused. `kubetend resume` writes the revision.")
        if answer and answer.verdict == "failed":
            return (now := time.monotonic()) - failed_at.setdefault(key, now) >= _RETRIES_AWAITED
        return bool(answer and answer.verdict != "wait")

    keys = [key_for(where, receipt.document.controller) for where in receipt.queued]
    outcomes: dict[str, Outcome] = {}
    with suppress(Unfinished):  # those keys are reported as pending
        for answers in fleet.run(RECONCILE, keys, is_over, timeout=timeout, since=receipt.since):
            outcomes |= answers
            yield Progress(f"Writing: {len(outcomes):,} of {len(keys):,}", "count")
    return outcomes
