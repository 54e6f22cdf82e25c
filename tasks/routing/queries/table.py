"""One row for every proxied port on every node."""

from collections.abc import Iterable, Iterator

from tasks.routing.inputs.inventory import Inventory
from tasks.routing.model.services import Service
from tasks.routing.proxy.nodes import Nodes
from tasks.routing.proxy.routes import routes_of
from tasks.routing.proxy.wording import describe
from tasks.runtime.values.objects import Object


def rows(inventory: Inventory, services: Iterable[Service], nodes: Nodes) -> Iterator[Object]:
    """Rows are made as they are asked for, because a large cluster has millions."""
    for service in services:
        if inventory.endpoints_unknown(service):
            continue
        for routes in routes_of(service, inventory.slices_of(service), nodes):
            by_node: dict[str, Object] = {}
            for group, _, traffic in routes.answers:
                paths = {kind: each and describe(each) for kind, each in traffic._asdict().items()}
                by_node.update((node.name, paths) for node in group.members())
            for name in sorted(by_node):
                yield {
                    "namespace": service.namespace,
                    "service": service.name,
                    "port": routes.port.name,
                    "protocol": routes.port.protocol,
                    "family": routes.port.family,
                    "node": name,
                    "proxy_version": nodes.version_of(name),
                    **by_node[name],
                }
