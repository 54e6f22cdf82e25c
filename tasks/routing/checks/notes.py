"""What an answer assumed, and what it did not look at."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from tasks.routing.inputs.inventory import Inventory
from tasks.routing.model.services import Service
from tasks.routing.model.wording import listed
from tasks.routing.proxy.nodes import Nodes
from tasks.runtime.findings.report import NotChecked

_gap = partial(NotChecked, "routing")


def on_routes(inventory: Inventory, nodes: Nodes) -> Iterator[str]:
    if inventory.of_manifests:
        yield "These are manifests, so pod templates stand in for pods, and no route is known."
        return
    yield from nodes.version_notes()
    if inventory.derived_from:
        yield (
            f"The dump has no EndpointSlices, so endpoints were worked out from its "
            f"{listed(sorted(inventory.derived_from))}. Hints and stale slices cannot be seen."
        )
    if "Cilium" in inventory.cnis and "kube-proxy" not in inventory.cnis:
        yield (
            "Cilium is installed and no kube-proxy pod was seen, so Cilium may have replaced "
            "kube-proxy, whose rules these are. See KubeProxyReplacement in `cilium-dbg status`."
        )


def not_checked(
    inventory: Inventory, services: Sequence[Service], namespace: str | None
) -> Iterator[NotChecked]:
    yield from inventory.unread(namespace)
    if not (inventory.nodes or inventory.of_manifests) and (
        left := listed(s.key for s in services if inventory.depends_on_nodes(s))
    ):
        yield _gap(f"Local policies and hints of {left}", "They depend on the Nodes.")
    yield from on_endpoints(inventory, services)
    yield from _other_policies(inventory, namespace)


def on_endpoints(inventory: Inventory, services: Sequence[Service]) -> Iterator[NotChecked]:
    if unknown := listed(s.key for s in services if inventory.endpoints_unknown(s)):
        yield _gap(f"The endpoints of {unknown}", "Nothing that was read shows them.")


def on_policies(inventory: Inventory) -> Iterator[str]:
    if not (inventory.policies.all or inventory.policies.admin or inventory.policies.of_cnis):
        yield "No NetworkPolicy was found."


def in_words(gaps: Iterable[NotChecked]) -> Iterator[str]:
    return (f"Not checked: {gap.what}. {gap.why}" for gap in gaps)


def _other_policies(inventory: Inventory, namespace: str | None) -> Iterator[NotChecked]:
    for coverage in inventory.cni_coverage.values():
        yield from (
            gap for gap in coverage.not_checked() if not namespace or gap.namespace == namespace
        )
    for why in inventory.unread_policies("") if inventory.of_files else ():
        yield _gap("The CNI's policies", why, "Add them to the files.")
    if names := listed(each.name for each in inventory.policies.of_cnis):
        yield _gap(names, "A CNI's own policies are not evaluated, and may allow or deny more.")
