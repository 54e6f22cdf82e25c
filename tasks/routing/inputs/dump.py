"""Builds the inventory from files: a dump of a cluster, or manifests that are not applied yet.

An incomplete dump is refused, because it shows false black holes.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import replace

from pydantic import ValidationError

from tasks.routing.inputs import kinds, schema
from tasks.routing.inputs.inventory import Inventory
from tasks.routing.inputs.pods import as_running
from tasks.routing.model.wording import listed
from tasks.runtime.config.validation import field_path
from tasks.runtime.errors import BadInput
from tasks.runtime.findings.report import NotChecked
from tasks.runtime.reading.coverage import Coverage
from tasks.runtime.reading.makers import Makers
from tasks.runtime.reading.manifests import Found
from tasks.runtime.values.objects import Object, dig
from tasks.runtime.values.text import printable

COMMAND = "kubectl get nodes,ns,svc,endpointslices,pods,deploy,sts,ds,netpol,ing -A -o json"

ADVICE = f"Correct it, or save it again with `{COMMAND}`."
_FEWEST_SUSPICIOUS = 3
_BY_KIND = {each.kind: each for each in kinds.IN_FILES}
_CAUSES = {
    "Pods": ("Pod",),
    "workloads": kinds.WORKLOAD_KINDS,
    "NetworkPolicies": ("NetworkPolicy",),
    "Ingresses": ("Ingress",),
    "webhooks": ("ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"),
}


class Dump:
    def __init__(self, inventory: Inventory, namespace: str | None) -> None:
        """`namespace` is for objects that name none."""
        self._inventory = inventory
        self._namespace = namespace
        self._named: set[str] = set()  # namespaces
        self._homeless: list[tuple[Found, str]] = []
        self._kinds: set[str] = set()
        self._others: set[str] = set()
        self._faults: list[BadInput] = []  # kept, so that other systems' checks can go on

    def add(self, found: Found) -> None:
        obj = found.obj
        kind, version = obj["kind"], obj.get("apiVersion")
        group = str(version).rpartition("/")[0]
        if not version and kind in _BY_KIND:
            group = _BY_KIND[kind].group
        resource = kinds.OWN.get((group, kind)) or kinds.OF_CNIS.get((group, kind), ("", None))[1]
        if not resource:
            self._pass_over(found, group)
        elif "test" in str(dig(obj, "metadata", "annotations", "helm.sh/hook")):
            return  # only `helm test` creates it
        elif not resource.namespaced:
            self._take(found, group, "")
        elif namespace := dig(obj, "metadata", "namespace"):
            self._named.add(str(namespace))
            self._take(found, group, str(namespace))
        else:
            self._homeless.append((found, group))

    def _pass_over(self, found: Found, group: str) -> None:
        kind = found.obj["kind"]
        if kind not in self._others and "." not in group:
            self._faults += _misspellings(kind, _BY_KIND, found.source)
            self._others.add(kind)

    def _take(self, found: Found, group: str, namespace: str) -> None:
        inventory, kind = self._inventory, found.obj["kind"]
        cni = kinds.OF_CNIS.get((group, kind), ("",))[0]
        try:
            valid = schema.adapter(None if cni else kind).validate_python([found.obj])[0]
            valid["kind"], valid["metadata"]["namespace"] = kind, namespace
            if cni:
                inventory.add_cni_policy(cni, valid, namespaced=bool(namespace))
            else:
                inventory.add(valid)
        except (ValueError, TypeError, AttributeError, KeyError, BadInput) as error:
            self._faults.append(
                _malformed(f"{found.source}, line {found.line}", kind, found.obj, error)
            )
            name = str(dig(found.obj, "metadata", "name"))
            inventory.makers.expect(kind, namespace or None, name, "Its manifest is malformed.")

    def finish(self, *, strict: bool = True) -> None:
        """Unless `strict`, a manifest that cannot be read is merely not checked."""
        inventory = self._inventory
        # Charts leave the namespace out of some objects, and Helm puts those beside the others.
        is_one_chart = len(self._named) == 1 and not inventory.makers.charts
        home = self._namespace or (min(self._named) if is_one_chart else "default")
        for found, group in self._homeless:
            self._take(found, group, home)
        self._kinds = {kind for kind in _BY_KIND if inventory.knows(kind, None)}
        inventory.coverage = Coverage("routing")
        inventory.of_files, inventory.of_manifests = True, self._holds_manifests()
        if self._faults and (strict or not inventory.of_manifests):
            raise self._faults[0]
        for fault in self._faults:
            why = str(fault).removesuffix(ADVICE).rstrip()
            inventory.gaps.append(NotChecked("routing", "An object", why))
        if inventory.of_manifests:
            self._finish_manifests()
        else:
            self._finish_dump()

    def _holds_manifests(self) -> bool:
        inventory = self._inventory
        if any(pod.phase for pod in inventory.pods.values()):
            return False
        unapplied = any(service.unapplied for service in inventory.services.values())
        if inventory.nodes:
            return unapplied and not any(service.uid for service in inventory.services.values())
        described = inventory.workloads or inventory.makers.charts or any(inventory.calls())
        return unapplied or (bool(described) and "EndpointSlice" not in self._kinds)

    def _finish_manifests(self) -> None:
        """They are taken to hold all of each namespace in which they run something."""
        inventory = self._inventory
        inventory.nodes.clear()
        inventory.pods = {key: as_running(pod) for key, pod in inventory.pods.items()}
        inventory.pods |= {key: each.template for key, each in inventory.workloads.items()}
        inventory.services = {k: replace(s, unapplied=True) for k, s in inventory.services.items()}
        for namespace in {namespace for namespace, _ in inventory.pods}:
            for kind in ("Pod", "Service", "Deployment", "NetworkPolicy"):
                inventory.coverage.cover(kind, namespace)

    def _finish_dump(self) -> None:
        """A dump does not say which namespaces were asked for, so what it holds must tell."""
        inventory, held, coverage = self._inventory, self._kinds, self._inventory.coverage
        inventory.makers = Makers()  # what they made is in the dump
        for kind in held - {"Pod", "Service"}:
            coverage.cover(kind)
        with_pods = {namespace for namespace, _ in inventory.pods}
        if "Pod" in held:
            coverage.cover("Pod", with_pods.pop() if len(with_pods) == 1 else None)
        for namespace in [None] if inventory.nodes else {key[0] for key in inventory.services}:
            coverage.cover("Service", namespace)
        if "EndpointSlice" not in held:
            inventory.derive_slices()
        if absent := listed((name for name, some in _CAUSES.items() if held.isdisjoint(some)), 5):
            why, action = "The dump holds none.", "If the cluster has any, add them."
            inventory.gaps.append(
                NotChecked("routing", absent[0].upper() + absent[1:], why, action)
            )

    def require_routes(self) -> None:
        if not self._inventory.of_manifests:
            _check_complete(self._inventory, self._kinds)

    def require_pods(self) -> None:
        if not (self._inventory.pods or "Pod" in self._kinds):
            raise BadInput(f"The dump has no Pods. {ADVICE}")


def _misspellings(kind: str, known: Iterable[str], source: str) -> Iterator[BadInput]:
    """Other kinds are passed over, which a misspelt one of ours must not be."""
    letters = re.sub("[^a-z]", "", unicodedata.normalize("NFKD", kind).lower())
    for meant in known:
        if kind != meant and letters == meant.lower():
            yield BadInput(f"{source} has the kind {kind!r}, where {meant} is meant. {ADVICE}")


def _check_complete(inventory: Inventory, held: set[str]) -> None:
    services = inventory.services.values()
    proxied = [service for service in services if not service.unproxied]
    present = {
        "Nodes": bool(inventory.nodes) or not all(map(inventory.depends_on_nodes, services)),
        "Services": "Service" in held,
        "EndpointSlices": "EndpointSlice" in held
        or bool(inventory.derived_from)
        or ("Service" in held and not proxied),
    }
    if missing := [name for name, found in present.items() if not found]:
        raise BadInput(f"The dump has no {' and no '.join(missing)}. {ADVICE}")
    # The controller gives every Service with a selector a slice, even if no pod matches.
    selecting = [service for service in proxied if service.selector and not inventory.derived_from]
    bare = [service.key for service in selecting if not inventory.slices_of(service)]
    if len(bare) >= _FEWEST_SUSPICIOUS and len(bare) > len(selecting) / 2:
        raise BadInput(
            f"The dump has no EndpointSlices for most of its Services ({listed(bare)}): it is "
            f"cut short, or its slices come from fewer namespaces. {ADVICE}"
        )


def _malformed(source: str, kind: str, obj: Object, error: Exception) -> BadInput:
    parts = (dig(obj, "metadata", "namespace"), dig(obj, "metadata", "name"))
    name = "/".join(str(part) for part in parts if part) or "without a name"
    cause = str(error).rstrip(".")
    if isinstance(error, TypeError | AttributeError | KeyError):
        cause = f"a field is missing or has the wrong type ({cause})"
    if isinstance(error, ValidationError):
        first = error.errors(include_input=False)[0]
        cause = f"{field_path(first['loc'][1:])}: {first['msg']}"
    fault = printable(f"{source}: {kind} {name}: {cause}")
    return BadInput(f"{fault}. {ADVICE}")
