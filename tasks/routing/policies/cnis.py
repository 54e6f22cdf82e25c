"""Whom the policies of Cilium, Calico and Antrea may apply to. Their rules are not evaluated.

Whatever is not understood here widens a policy, so that it raises a doubt rather than hides one.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tasks.routing.policies.index import only
from tasks.routing.policies.model import Direction, Peer, checked
from tasks.runtime.values.objects import Object, name_of

_BOTH: tuple[Direction, ...] = ("ingress", "egress")
_EQUALS = re.compile(r"""\s*([\w./-]+)\s*==\s*["']([\w.-]*)["']\s*""")
_ADDED_BY_THE_CNI = ("io.kubernetes.", "io.cilium.", "projectcalico.org/", "pcns.", "pcsa.")


class CniPolicy(NamedTuple):
    name: str  # with its kind and CNI
    subject: Peer
    directions: tuple[Direction, ...]


def read_cni_policy(cni: str, obj: Object, namespace: str) -> list[CniPolicy]:
    """`namespace` is empty for a kind that has none."""
    kind = obj["kind"] if obj["kind"].startswith(cni) else f"{cni} {obj['kind']}"
    name = f"{kind} {namespace}{'/' if namespace else ''}{name_of(obj)}"
    scope = only(namespace) if namespace else {}
    return [
        CniPolicy(name, Peer(_plain(pods), scope, None), _directions(cni, spec))
        for spec in filter(None, (obj.get("spec"), *(obj.get("specs") or ())))
        for pods in _subjects(cni, spec)
    ]


def _subjects(cni: str, spec: Object) -> Iterator[Object]:
    if cni == "Cilium":
        if "nodeSelector" not in spec:
            yield spec.get("endpointSelector") or {}
    elif cni == "Calico":
        terms = [_EQUALS.fullmatch(term) for term in str(spec.get("selector")).split("&&")]
        yield {"matchLabels": {t[1]: t[2] for t in terms if t}} if all(terms) else {}
    else:
        yield from (each.get("podSelector") or {} for each in spec.get("appliedTo") or [{}])


def _directions(cni: str, spec: Object) -> tuple[Direction, ...]:
    named = " ".join(map(str, [*spec, *(spec.get("types") or ())])).lower()
    found = tuple(direction for direction in _BOTH if direction in named)
    return found if found and (cni != "Calico" or spec.get("types")) else _BOTH


def _plain(selector: Object) -> Object:
    """Its requirements on a pod's own labels."""
    labels = {_own(key): value for key, value in (selector.get("matchLabels") or {}).items()}
    expressions = [{**e, "key": _own(e["key"])} for e in selector.get("matchExpressions") or ()]
    plain = {
        "matchLabels": {key: str(value) for key, value in labels.items() if key},
        "matchExpressions": [each for each in expressions if each["key"]],
    }
    return checked(plain) or {}


def _own(key: str) -> str:
    key = key.removeprefix("k8s:").removeprefix("any:")
    return "" if ":" in key or key.startswith(_ADDED_BY_THE_CNI) else key
