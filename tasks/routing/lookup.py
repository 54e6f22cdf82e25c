"""Finds the Services and nodes that someone named, or says what they may have meant."""

from tasks.routing.inventory import Inventory
from tasks.routing.model import Service
from tasks.routing.nodes import Nodes
from tasks.routing.wording import listed
from tasks.runtime.errors import BadInput, Refused
from tasks.runtime.text import did_you_mean

_MOST_CHOICES = 10


def nodes(inventory: Inventory, minor: int | None, only: str | None = None) -> Nodes:
    if not inventory.nodes:
        raise Refused("The cluster has no Nodes, so nothing routes traffic. Check the context.")
    if only is not None and only not in inventory.nodes:
        raise BadInput(f"There is no node {only!r}. {_suggest(only, set(inventory.nodes))}")
    return Nodes([inventory.nodes[only]] if only else inventory.nodes.values(), minor)


def services_of_dump(inventory: Inventory, namespace: str | None) -> list[Service]:
    if not (services := inventory.in_namespace(namespace)) and namespace:
        advice = _suggest(namespace, {known for known, _ in inventory.services})
        raise BadInput(f"The dump has no Service in namespace {namespace!r}. {advice}")
    return services


def parse_reference(text: str, flag: str | None) -> tuple[str | None, str]:
    prefix, _, name = text.rpartition("/")
    namespace = "" if prefix in ("svc", "service", "services") else prefix
    if not namespace:
        name, namespace, *_ = [*name.split("."), ""]
    if namespace and flag and namespace != flag:
        raise BadInput(f"{text!r} is in namespace {namespace}, but -n says {flag}. Give only one.")
    return namespace or flag, name


def service(inventory: Inventory, namespace: str | None, name: str) -> Service:
    candidates = inventory.in_namespace(namespace)
    found = [service for service in candidates if service.name == name]
    if len(found) > 1:
        where = listed(service.namespace for service in found)
        raise BadInput(f"There is a Service {name!r} in {where}. Choose one with -n.")
    if not found:
        where = f"namespace {namespace}" if namespace else "the dump"
        advice = _suggest(name, {each.name for each in candidates}) if candidates else "Check -n."
        raise BadInput(f"There is no Service {name!r} in {where}. {advice}")
    return found[0]


def _suggest(word: str, known: set[str]) -> str:
    advice = did_you_mean(word, known)
    if advice.startswith("Choose") and len(known) > _MOST_CHOICES:
        return f"Choose from {listed(sorted(known), _MOST_CHOICES)}."
    return advice
