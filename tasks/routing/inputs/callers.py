"""Reduces Ingresses, routes, webhooks, APIServices and StatefulSets to the calls they make."""

from collections.abc import Callable, Iterator
from typing import Any

from tasks.routing.model.callers import Call
from tasks.routing.model.services import SILENCE
from tasks.routing.model.wording import listed
from tasks.runtime.values.objects import Object, annotations_of, dig, name_of
from tasks.runtime.values.refs import ObjectRef

ROUTE_KINDS = ("HTTPRoute", "GRPCRoute", "TLSRoute", "TCPRoute", "UDPRoute")
_HTTPS = 443
_MOST_RESOURCES = 8


def read_calls(obj: Object, namespace: str) -> list[Call]:
    """`namespace` is empty for a kind that has none."""
    caller = ObjectRef(obj["kind"], namespace, name_of(obj))
    blank = Call(caller, ("", ""), silence=annotations_of(obj).get(SILENCE) or "")
    return [*dict.fromkeys(READERS[obj["kind"]](obj, blank))]


def _to(call: Call, ref: Object, port: Any, **fields: Any) -> Call:
    target = str(ref.get("namespace") or call.caller.namespace), str(ref["name"])
    return call._replace(target=target, port=port, **fields)


def _ingress(obj: Object, call: Call) -> Iterator[Call]:
    spec = obj.get("spec") or {}
    named = spec.get("ingressClassName") or annotations_of(obj).get("kubernetes.io/ingress.class")
    paths = [path for rule in spec.get("rules") or () for path in dig(rule, "http", "paths") or ()]
    for backend in (spec.get("defaultBackend"), *(path.get("backend") for path in paths)):
        port = dig(backend, "service", "port", "number") or dig(backend, "service", "port", "name")
        # With use-annotation, the AWS controller reads the name as one of its own actions.
        if dig(backend, "service", "name") and port != "use-annotation":
            yield _to(call, dig(backend, "service"), port, via=(named or "",))


def _route(obj: Object, call: Call) -> Iterator[Call]:
    parents = dig(obj, "spec", "parentRefs") or ()
    via = tuple(str(p["name"]) for p in parents if p.get("kind") in (None, "Gateway"))
    for rule in dig(obj, "spec", "rules") or ():
        mirrors = [dig(each, "requestMirror", "backendRef") for each in rule.get("filters") or ()]
        refs = [(ref, ref.get("weight") != 0) for ref in rule.get("backendRefs") or ()]
        for ref, sends in refs + [(ref, False) for ref in mirrors if ref]:
            if not ref.get("group") and ref.get("kind") in (None, "Service"):
                yield _to(call, ref, int(ref.get("port") or 0) or None, via=via, sends=sends)


def _admission(obj: Object, call: Call) -> Iterator[Call]:
    for hook in obj.get("webhooks") or ():
        if (ref := dig(hook, "clientConfig", "service")) and hook.get("rules"):
            blocks = "" if hook.get("failurePolicy") == "Ignore" else _writes(hook)
            yield _to(call, ref, int(ref.get("port") or _HTTPS), blocks=blocks)


def _writes(hook: Object) -> str:
    said = []
    for rule in hook["rules"]:
        verbs = ("any write" if verb == "*" else str(verb) for verb in rule.get("operations") or ())
        names = (
            ("all resources" if name in ("*", "*/*") else str(name))
            + (f" in {group}" if group not in ("", "*") else "")
            for group in rule.get("apiGroups") or [""]
            for name in rule.get("resources") or ()
        )
        said.append(f"{listed(verbs)} of {listed(names, _MOST_RESOURCES)}")
    limits = ("namespaceSelector", "objectSelector", "matchConditions")
    narrowed = listed(limit for limit in limits if hook.get(limit))
    return listed(said, _MOST_RESOURCES) + (f", within its {narrowed}" if narrowed else "")


def _conversion(obj: Object, call: Call) -> Iterator[Call]:
    conversion = dig(obj, "spec", "conversion")
    ref = dig(conversion, "webhook", "clientConfig", "service")
    if ref and conversion.get("strategy") == "Webhook":
        versions = dig(obj, "spec", "versions") or ()
        others = [str(v["name"]) for v in versions if v.get("served") and not v.get("storage")]
        blocks = f"reads and writes of {name_of(obj)} as {listed(others)}" if others else ""
        yield _to(call, ref, int(ref.get("port") or _HTTPS), blocks=blocks)


def _api_service(obj: Object, call: Call) -> Iterator[Call]:
    if ref := dig(obj, "spec", "service"):
        yield _to(call, ref, int(ref.get("port") or _HTTPS))


def _stateful_set(obj: Object, call: Call) -> Iterator[Call]:
    """Its Service gives each pod a DNS name, which a lone pod has no peer to need."""
    if name := dig(obj, "spec", "serviceName"):
        replicas = dig(obj, "spec", "replicas")
        yield _to(call, {"name": name}, None, sends=replicas != 0, minor=(replicas or 0) < 2)


READERS: dict[str, Callable[[Object, Call], Iterator[Call]]] = {
    "Ingress": _ingress,
    **dict.fromkeys(ROUTE_KINDS, _route),
    "ValidatingWebhookConfiguration": _admission,
    "MutatingWebhookConfiguration": _admission,
    "CustomResourceDefinition": _conversion,
    "APIService": _api_service,
    "StatefulSet": _stateful_set,
}
