"""The objects that a check looks at. Of a Secret, only its certificate's names and dates stay."""

import base64
import math
from collections import defaultdict
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, Generic, NamedTuple, TypeVar

from pydantic import ValidationError

from tasks.gateway.check import specs
from tasks.gateway.kinds import GROUP, address
from tasks.runtime.config.validation import explain
from tasks.runtime.reading.admission import refusals
from tasks.runtime.reading.coverage import Coverage
from tasks.runtime.reading.makers import Makers
from tasks.runtime.values import certificates
from tasks.runtime.values.certificates import BadCertificate, Certificate
from tasks.runtime.values.clock import parse_time
from tasks.runtime.values.objects import Object, dig
from tasks.runtime.values.refs import ObjectRef

S = TypeVar("S")

CA_KEY = "ca.crt"
DENIED = "there is no right to read it"
_CORE = ("Service", "Secret", "ConfigMap", "Namespace")
_LOWER_KINDS = {kind.lower(): kind for kind in specs.MODELS if kind not in _CORE}
_UNISSUED = "cert-manager is yet to issue it."
_BETA = ("GatewayClass", "Gateway", "HTTPRoute", "ReferenceGrant")
_EXPERIMENTAL = {
    "TLSRoute": ("v1alpha2", "v1alpha3"),
    "TCPRoute": ("v1alpha2",),
    "UDPRoute": ("v1alpha2",),
    "BackendTLSPolicy": ("v1alpha3",),
}
_CLUSTER_WIDE = ("GatewayClass", "Namespace")


class Key(ObjectRef):
    """Its kind has the group, unless that is the usual one: `Gateway.networking.istio.io`."""

    __slots__ = ()

    def __str__(self) -> str:
        """As the messages of statuses name it."""
        return f"{self.kind} {self.path}"

    @property
    def address(self) -> str:
        return address(*self)


def usual_group(kind: str) -> str:
    return GROUP if kind in specs.MODELS and kind not in _CORE else ""


@lru_cache(maxsize=256)
def qualified(group: str, kind: str) -> str:
    return kind if group == usual_group(kind) else f"{kind}.{group or 'core'}"


def key_of(reference: specs.Reference, namespace: str) -> Key:
    kind = qualified(reference.group, reference.kind)
    return Key(kind, reference.namespace or namespace, reference.name)


@dataclass(slots=True, eq=False)
class Item(Generic[S]):
    key: Key
    spec: S
    created: float = math.inf  # a manifest that was never applied is the newest
    file: str | None = None
    line: int | None = None
    live: Object | None = None  # as the cluster has it, unless a file replaces it

    @property
    def age(self) -> tuple[float, str]:
        """Sorts the oldest first."""
        return self.created, self.key.path


class Flaw(NamedTuple):
    item: Item[Any]
    text: str


@dataclass
class Inventory:
    """An item's spec is a model of `specs`, or None if it could not be read as one.

    A Secret's and a ConfigMap's is a Certificate, or else the reason why it holds none.
    A Namespace's is its labels.
    """

    items: dict[str, dict[Key, Item[Any]]] = field(default_factory=lambda: defaultdict(dict))
    is_live: bool = False
    namespaces: frozenset[str] = frozenset()  # those that were read; empty means all
    unread: dict[str | Key, str] = field(default_factory=dict)  # kinds and objects, with why
    coverage: Coverage = field(default_factory=lambda: Coverage("gateway"))
    malformed: list[Flaw] = field(default_factory=list)
    unknown_fields: list[Flaw] = field(default_factory=list)
    replaced: list[Flaw] = field(default_factory=list)
    refused: list[Flaw] = field(default_factory=list)  # by the server, in a dry run
    untried: dict[Key, str] = field(default_factory=dict)  # in a dry run, with why
    dated: list[Flaw] = field(default_factory=list)  # of a version that only some CRDs serve
    makers: Makers = field(default_factory=Makers)
    ready: dict[Key, bool] = field(default_factory=dict)  # by Service, where endpoints were read

    def add(
        self, obj: Object, namespace: str, file: str | None = None, line: int | None = None
    ) -> None:
        """`namespace` is for an object that names none. One with no `file` is live."""
        version, name = obj.get("apiVersion"), dig(obj, "metadata", "name")
        group = str(version).rpartition("/")[0] if version else usual_group(obj["kind"])
        kind = qualified(group, obj["kind"])
        namespace = str(dig(obj, "metadata", "namespace") or namespace)
        key = Key(kind, "" if kind in _CLUSTER_WIDE else namespace, str(name or "(unnamed)"))
        item: Item[Any] = Item(key, None, file=file, line=line)
        if stamp := dig(obj, "metadata", "creationTimestamp"):
            item.created = parse_time(str(stamp)) or math.inf
        if kind in specs.MODELS:
            if isinstance(name, str):
                item.spec = self._spec(item, specs.MODELS[kind], obj.get("spec") or {})
            else:
                self.malformed.append(Flaw(item, "metadata.name: expected a name"))
            if file and group == GROUP:
                self._admit(item, obj)
            elif not file and kind != "Service":
                item.live = obj | {"metadata": obj["metadata"] | {"managedFields": None}}
        else:
            item.spec = self._reduce(key, obj)
            if file and (slip := _misspelling(group, obj["kind"])):
                self.malformed.append(Flaw(item, slip))
            elif file and group == GROUP:
                self.unknown_fields.append(Flaw(item, "kind: Gateway API 1.6 has no such kind."))
        if earlier := self.items[kind].get(key):
            item.created = min(item.created, earlier.created)
            if earlier.file and kind in specs.MODELS:
                self.replaced.append(Flaw(item, f"{earlier.file}:{earlier.line}"))
            elif kind == "Namespace":  # applying a manifest leaves others' labels in place
                item.spec = earlier.spec | item.spec
        self.items[kind][key] = item

    def get(self, key: Key) -> Item[Any] | None:
        return self.items[key.kind].get(key)

    def oldest_first(self, *kinds: str) -> list[Item[Any]]:
        """Those whose spec could be read."""
        found = (item for kind in kinds for item in self.items[kind].values())
        return sorted((item for item in found if item.spec is not None), key=lambda i: i.age)

    def why_unread(self, key: Key) -> str:
        """For an object that is not here: why it may exist all the same, or "" if it does not."""
        if self.namespaces and key.namespace and key.namespace not in self.namespaces:
            return "It is outside the `namespaces` setting."
        if self.is_live and self.coverage.gap(key.kind, key.namespace or None):
            return DENIED
        made = self.makers.certain(key.kind.partition(".")[0], key.namespace, key.name)
        return self.unread.get(key) or made or self.unread.get(key.kind, "")

    def copy(self) -> "Inventory":
        items = defaultdict(dict, {kind: dict(each) for kind, each in self.items.items()})
        return Inventory(items, self.is_live, self.namespaces, dict(self.unread), self.coverage)

    def _admit(self, item: Item[Any], obj: Object) -> None:
        kind, version = obj["kind"], str(obj.get("apiVersion", "v1")).rpartition("/")[2]
        self.malformed += [Flaw(item, text) for text in refusals(obj)]
        if version in _EXPERIMENTAL.get(kind, ()):
            self.dated.append(Flaw(item, f"apiVersion: the standard CRDs lack {version}."))
        elif version != "v1" and (version != "v1beta1" or kind not in _BETA):
            self.malformed.append(Flaw(item, f"apiVersion: no {kind} is served in {version}."))
        # cert-manager issues the certificates of a Gateway that names an issuer.
        if item.spec and "cert-manager.io/" in str(dig(obj, "metadata", "annotations")):
            for tls in filter(None, (each.tls for each in getattr(item.spec, "listeners", ()))):
                for reference in tls.certificate_refs:
                    self.unread[key_of(reference, item.key.namespace)] = _UNISSUED

    def _spec(self, item: Item[Any], model: type[specs.Spec], value: Any) -> specs.Spec | None:
        try:
            return model.model_validate(value)
        except ValidationError:
            value = _without_nulls(value)  # as the API server drops them
        try:
            return model.model_validate(value)
        except ValidationError as error:
            strict = error
        try:
            spec = model.model_validate(value, extra="ignore")
        except ValidationError:
            self.malformed += _flaws(item, strict, model)
            return None
        if item.file:  # a cluster may have newer CRDs than we know
            self.unknown_fields += _flaws(item, strict, model)
        return spec

    def _reduce(self, key: Key, obj: Object) -> Any:
        if key.kind == "Secret":
            return _key_pair(obj)
        if key.kind == "ConfigMap":
            return _authority(obj)
        if key.kind == "Namespace":
            labels = dig(obj, "metadata", "labels")
            return labels if isinstance(labels, dict) else {}
        if key.kind == "Certificate.cert-manager.io":
            secret = Key("Secret", key.namespace, str(dig(obj, "spec", "secretName")))
            self.unread[secret] = _UNISSUED
        elif key.kind == "EndpointSlice.discovery.k8s.io":
            name = dig(obj, "metadata", "labels", "kubernetes.io/service-name")
            service, points = Key("Service", key.namespace, str(name)), obj.get("endpoints")
            ready = isinstance(points, list) and any(
                dig(point, "conditions", "ready") is not False for point in points
            )
            self.ready[service] = ready or self.ready.get(service, False)
        return True


def _misspelling(group: str, kind: str) -> str:
    """Otherwise a route with a slip in its first two lines would pass as another project's."""
    if group == GROUP and (near := get_close_matches(kind.lower(), _LOWER_KINDS, 1, 0.85)):
        return f"kind: the Gateway API has no {kind!r}. Did you mean {_LOWER_KINDS[near[0]]!r}?"
    if kind.lower() in _LOWER_KINDS and get_close_matches(group.lower(), [GROUP], 1, 0.85):
        return "" if ".x-k8s." in group else f"apiVersion: expected the group {GROUP}."
    return ""


def _flaws(item: Item[Any], error: ValidationError, model: type[specs.Spec]) -> list[Flaw]:
    text = str(explain(error, model, "spec")).replace("spec: the top level", "spec")
    text = text.replace("Input should be a valid string", "expected text. Put it in quotes")
    lines = (line.replace("spec: ", "spec.", 1) for line in text.split("\n"))
    return [Flaw(item, line if line.endswith((".", "?")) else f"{line}.") for line in lines]


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(each) for key, each in value.items() if each is not None}
    return [_without_nulls(each) for each in value] if isinstance(value, list) else value


def _key_pair(secret: Object) -> Certificate | str:
    def part(name: str) -> bytes:
        if plain := dig(secret, "stringData", name):
            return str(plain).encode()
        return base64.b64decode(str(dig(secret, "data", name) or ""))

    try:
        return certificates.read_pair(part(certificates.CHAIN_KEY), part(certificates.PRIVATE_KEY))
    except BadCertificate as error:
        return str(error)
    except ValueError:
        return "its data is not base64"


def _authority(config_map: Object) -> Certificate | str:
    if not (pem := dig(config_map, "data", CA_KEY)):
        return f"it has no {CA_KEY}"
    try:
        return certificates.read_chain(str(pem).encode(), CA_KEY)
    except BadCertificate as error:
        return str(error)
