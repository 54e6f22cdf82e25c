"""The verdicts on GatewayClasses, Gateways and ListenerSets."""

from typing import Any

from tasks.gateway import codes
from tasks.gateway.check import specs
from tasks.gateway.check.faults import Faults, Problem
from tasks.gateway.check.inventory import Item, Key, key_of
from tasks.gateway.check.model import Parent
from tasks.gateway.check.references import References
from tasks.gateway.check.statuses import listeners

# Stands in a route's status where the class, and so the controller's name, was not given.
UNKNOWN_CONTROLLER = "unknown.invalid/controller"

_NO_LISTENER = Problem("ListenersNotValid", "None of its listeners is valid.", "Correct one.")


def judge_classes(references: References) -> dict[Item[specs.ClassSpec], Problem | None]:
    verdicts = {}
    for item in references.inventory.oldest_first("GatewayClass"):
        verdicts[item] = problem = references.bad_parameters(item.spec.parameters_ref, "")
        if problem:
            references.faults.add(codes.NOT_ACCEPTED, item, problem)
    return verdicts


def judge_parents(references: References) -> dict[Key, Parent]:
    inventory, faults = references.inventory, references.faults
    parents: dict[Key, Parent] = {}
    ports: dict[Parent, listeners.Ports] = {}
    for item in inventory.oldest_first("Gateway"):
        parents[item.key] = gateway = Parent(item, _controller(item, references))
        ports[gateway] = listeners.Ports()
        _judge_gateway(gateway, ports[gateway], references)
    for item in inventory.oldest_first("ListenerSet"):
        key = key_of(item.spec.parent_ref, item.key.namespace)
        if key.kind == "Gateway" and (owner := parents.get(key)):
            parents[item.key] = Parent(item, owner.controller, owner)
            _judge_set(parents[item.key], ports[owner], references)
            owner.sets.append(parents[item.key])
        else:
            report_missing_parent(item, key, references)
    for each in ports.values():
        each.mark_overlaps()
    for parent in parents.values():
        _report(parent, faults)
    return parents


def report_missing_parent(item: Item[Any], key: Key, references: References) -> None:
    if key.kind not in ("Gateway", "ListenerSet"):
        if key.kind.partition(".")[0].lower() in ("gateway", "listenerset"):
            message = f"Its parent {key} is no kind of the Gateway API."
            action = "Correct the reference's kind, and leave out its group."
            references.faults.say(codes.NO_PARENT, item, message, action)
        else:
            references.faults.skip(key, "Only Gateways and ListenerSets are judged as parents.")
        return
    found = references.find(key, "")
    if isinstance(found, Item):
        found = Problem("", f"{key} is not attached to a Gateway.", "Correct its parentRef.")
    if found:
        references.faults.add(codes.NO_PARENT, item, found.at("No controller will report on it"))


def _controller(item: Item[specs.GatewaySpec], references: References) -> str:
    found = references.find(Key("GatewayClass", "", item.spec.gateway_class_name), "")
    if isinstance(found, Problem):
        references.faults.add(codes.NO_CLASS, item, found.at("No controller will serve it"))
        return ""
    return str(found.spec.controller_name) if found else UNKNOWN_CONTROLLER


def _judge_gateway(gateway: Parent, ports: listeners.Ports, references: References) -> None:
    key, spec = gateway.item.key, gateway.item.spec
    gateway.listeners = [listeners.judge(each, gateway, references) for each in spec.listeners]
    ports.claim(gateway.listeners)
    gateway.refusal = (
        references.bad_parameters(spec.infrastructure.parameters_ref, key.namespace)
        or _bad_address(spec)
        or (_NO_LISTENER if all(each.refusal for each in gateway.listeners) else None)
    )
    if reference := spec.tls.backend.client_certificate_ref:
        reason = "InvalidClientCertificateRef"
        found = listeners.certificate_at(reference, key, references, "Secret", reason)
        gateway.unchecked = found is None
        if isinstance(found, Problem):
            gateway.unresolved = found.at("tls.backend.clientCertificateRef")


def _bad_address(spec: specs.GatewaySpec) -> Problem | None:
    for address in spec.addresses:
        if address.type not in ("IPAddress", "Hostname"):
            message = f"The address type {address.type!r} is not supported."
            return Problem("UnsupportedAddress", message, "Use IPAddress or Hostname.", True)
    return None


def _judge_set(extra: Parent, ports: listeners.Ports, references: References) -> None:
    gateway, item = extra.gateway.item, extra.item
    rule = gateway.spec.allowed_listeners.namespaces
    if why := references.excludes(rule, "None", gateway.key.namespace, item.key.namespace):
        extra.refusal = Problem(
            "NotAllowed",
            f"For ListenerSets, {gateway.key} {why}.",
            f"Admit {item.key.namespace} in the Gateway's allowedListeners.namespaces.",
        )
    elif extra.gateway.refusal:
        extra.refusal = Problem("ParentNotAccepted", f"{gateway.key} is rejected.", "Correct it.")
    else:
        extra.listeners = [listeners.judge(each, extra, references) for each in item.spec.listeners]
        ports.claim(extra.listeners)
        if not any(each.is_sound for each in extra.listeners):
            extra.refusal = _NO_LISTENER


def _report(parent: Parent, faults: Faults) -> None:
    item = parent.item
    if parent.refusal and not (parent.refusal is _NO_LISTENER and parent.listeners):
        faults.add(codes.NOT_ACCEPTED, item, parent.refusal)
    if parent.unresolved:
        faults.add(codes.UNRESOLVED, item, parent.unresolved)
    for listener in parent.listeners:
        place = f"Listener {listener.spec.name}"
        if listener.refusal and not (
            listener.unresolved and listener.refusal.reason == "NoValidCACertificate"
        ):
            faults.add(codes.NOT_ACCEPTED, item, listener.refusal.at(place))
        for problem in listener.unresolved:
            faults.add(codes.UNRESOLVED, item, problem.at(place))
    if names := [each.spec.name for each in parent.listeners if each.overlaps]:
        faults.say(
            codes.OVERLAPPING_TLS,
            item,
            f"The hostnames of {', '.join(names)} overlap with others on the port, so a client "
            "that reuses a connection may reach the wrong listener.",
            "Make sure that the data plane answers such requests with 421.",
        )
