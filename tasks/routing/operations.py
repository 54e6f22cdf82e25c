"""What a user can ask of routing."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from tasks.routing import reconciler
from tasks.routing.checks import audit as checks
from tasks.routing.checks import notes
from tasks.routing.inputs.dump import ADVICE as ADVICE
from tasks.routing.inputs.inventory import Inventory
from tasks.routing.inputs.kinds import CAUSES, POLICIES, ROUTES
from tasks.routing.inputs.reading import Reading
from tasks.routing.model.services import Service
from tasks.routing.proxy.nodes import Nodes
from tasks.routing.queries import explain as explaining
from tasks.routing.queries import lookup
from tasks.routing.queries import reach as reaching
from tasks.routing.queries.lookup import Reference as Reference
from tasks.routing.queries.lookup import parse_reference as parse_reference
from tasks.routing.queries.table import rows
from tasks.routing.queries.what_if import Change, single_points
from tasks.routing.report import Answer, Audit, Explanation, Rows, is_annotated
from tasks.routing.settings import RoutingSettings
from tasks.runtime.context import Runtime
from tasks.runtime.errors import BadInput, Refused
from tasks.runtime.findings.finding import Finding
from tasks.runtime.findings.report import Report, of_variants
from tasks.runtime.fleet.client import Fleet
from tasks.runtime.operation import Operation, Progress, complete
from tasks.runtime.reading.collector import collector_paused
from tasks.runtime.reading.reader import Reader
from tasks.runtime.values.clock import format_duration, format_time
from tasks.runtime.values.objects import ENDPOINT_SLICES, SERVICES
from tasks.runtime.values.text import plural


def check(runtime: Runtime, reader: Reader) -> Callable[[], Report]:
    reading = Reading(reader, ROUTES + CAUSES)

    def judge() -> Report:
        inventory = complete(reading.finish(strict=False))
        if reader.files and not (
            inventory.in_namespace(reader.namespace) or inventory.of_manifests
        ):
            return Report()
        return _audited(reading, runtime.settings.section(RoutingSettings))

    return judge


def audit(reader: Reader, settings: RoutingSettings) -> Operation[Audit]:
    reports = []
    for variant in reader.variants():
        yield from (reading := Reading(variant, ROUTES + CAUSES)).finish()
        with collector_paused():
            reports.append(_audited(reading, settings))
    return replace(reports[0], **vars(of_variants(reports)))


def _audited(reading: Reading, settings: RoutingSettings) -> Audit:
    inventory, namespace = reading.inventory, reading.reader.namespace
    services, nodes = _services(reading), _nodes(inventory, settings)
    of_routes = not reading.reader.serves("gateway")
    overload = settings.overload_factor
    return checks.audit(inventory, services, nodes, overload, namespace, of_routes=of_routes)


def last_audit(fleet: Fleet) -> Operation[Audit]:
    if not (stored := reconciler.last_audit(fleet.runtime)):
        if "routing" not in fleet.runtime.settings.systems:
            fleet.require("routing", advice="leave out --last")
        raise Refused("The fleet has stored no audit yet. Leave out --last to run one here.")
    yield Progress(f"The fleet ran this audit {format_duration(stored.age)} ago.")
    return replace(stored.data, results={"at": format_time(stored.at)})


def explain(
    reader: Reader,
    settings: RoutingSettings,
    wanted: Reference,
    origin: Reference | None,
    node: str | None,
) -> Operation[Explanation]:
    home = wanted.namespace or reader.namespace
    reading = Reading(reader, ROUTES + CAUSES, [home, *([origin.namespace] if origin else ())])
    if wanted.is_address:  # it may be anyone's
        reading.subscription.want(ROUTES + CAUSES, [wanted.namespace])
    inventory = yield from reading.finish()
    if reader.files:
        reading.dump.require_routes()
    elif not inventory.knows("Service", home):  # `get` may be allowed where `list` is not
        if one := reading.subscription.find(SERVICES, home, wanted.name):
            inventory.add({**one, "kind": "Service"})
        else:
            reading.require([SERVICES], [home])
    service = lookup.service(inventory, wanted)
    reading.require([ENDPOINT_SLICES], [service.namespace])
    client = origin and lookup.pod(inventory, origin)
    if (
        client
        and not (node := client.node or None)
        and not (client.template or inventory.of_manifests)
    ):
        raise Refused(f"{client.key} is on no node, so it has no route. Use `routing reach`.")
    nodes = _nodes(inventory, settings, node)
    # Findings are about all nodes, whichever one is being explained.
    checker = checks.Checks(inventory, _nodes(inventory, settings), settings.overload_factor)
    found = [finding for each in inventory.aliases(service) for finding in checker.findings(each)]
    broken = (each for each in checker.callers.broken(of_routes=True) if isinstance(each, Finding))
    found += [each for each in broken if each.details.get("service") == service.key]
    return Explanation(
        findings=found,
        not_checked=[
            *notes.not_checked(inventory, [service], service.namespace),
            *checker.not_checked(),
        ],
        checked=[f"Service {service.key}"],
        notes=[*notes.on_routes(inventory, nodes)],
        results=explaining.explain(
            inventory, lookup.narrowed(service, wanted), nodes, client, wanted.port
        ),
        node_count=len(inventory.nodes or nodes.by_name),
    ).silencing(is_annotated)


def table(reader: Reader, settings: RoutingSettings, node: str | None) -> Operation[Rows]:
    inventory, services = yield from _routes(reader)
    nodes = _nodes(inventory, settings, node)
    remarks = [*notes.on_routes(inventory, nodes)]
    remarks += notes.in_words(notes.on_endpoints(inventory, services))
    return Rows(rows(inventory, services, nodes), remarks)


def what_if(
    reader: Reader,
    settings: RoutingSettings,
    hosts: Sequence[str],
    zones: Sequence[str],
    upgrade: int | None,
) -> Operation[Answer]:
    inventory, services = yield from _routes(reader)
    nodes = _nodes(inventory, settings)
    remarks = [*notes.on_routes(inventory, nodes)]
    results: dict[str, object]
    if hosts or zones or upgrade is not None:
        overload = settings.overload_factor
        change = Change(nodes, overload, lost_nodes=hosts, lost_zones=zones, minor=upgrade)
        found = change.effects(inventory, services)
        effects = [{**each.details, "message": each.message} for each in found]
        results = {"lost_nodes": sorted(change.lost), "services": effects}
        remarks += change.notes
    else:
        found = single_points(inventory, services)
        results = {"single_points": [each.details for each in found]}
    return Answer(
        findings=found,
        not_checked=[*notes.on_endpoints(inventory, services)],
        checked=[plural(len(services), "Service")],
        notes=remarks,
        results=results,
    )


def reach(reader: Reader, origin: Reference | None, wanted: Reference | None) -> Operation[Rows]:
    ends = [end for end in (origin, wanted) if end]
    scopes: list[str | None] = [end.namespace for end in ends if end.namespace]
    if len(ends) < 2 or not scopes:
        scopes += reader.chosen_scopes
    anywhere = [None] if any(end.is_address for end in ends) else []
    reading = Reading(reader, POLICIES + (ROUTES if ends else ()), scopes + anywhere)
    inventory = yield from reading.finish()
    reading.require(POLICIES[:2], scopes)
    if reader.files:
        reading.dump.require_pods()
    remarks = [*notes.on_policies(inventory)]
    if not ends:
        pods = lookup.pods_in(inventory, reader.namespace)
        remarks += reaching.doubts_about_all(inventory, pods)
        return Rows(reaching.allowed_pairs(inventory, pods), remarks)
    client = origin and lookup.pod(inventory, origin)
    server = wanted and lookup.pod_or_service(inventory, wanted)
    if client and isinstance(server, Service):
        remarks += filter(None, [reaching.dns_problem(inventory, client)])
    port = wanted.port if wanted else None
    return Rows(reaching.connections(inventory, client, server, port), remarks)


def _routes(reader: Reader) -> Operation[tuple[Inventory, list[Service]]]:
    inventory = yield from (reading := Reading(reader, ROUTES)).finish()
    reading.require([SERVICES, ENDPOINT_SLICES])
    services = _services(reading)
    if not inventory.nodes:
        gap = inventory.coverage.gap("Node")
        raise BadInput(
            f"This needs the Nodes. {gap.why if gap else 'There are none.'} `routing audit`, "
            "`explain` and `reach` work without them."
        )
    return inventory, services


def _services(reading: Reading) -> list[Service]:
    reader = reading.reader
    if reader.files:
        reading.dump.require_routes()
    return lookup.services_in(
        reading.inventory,
        reader.namespace,
        of_files=bool(reader.files) and not reading.inventory.of_manifests,
    )


def _nodes(inventory: Inventory, settings: RoutingSettings, only: str | None = None) -> Nodes:
    return lookup.nodes(inventory, settings.proxy_minor, settings.proxy_mode, only)
