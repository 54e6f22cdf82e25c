"""What a published document may hold. The limits are those of the Gateway API's CRDs."""

import ipaddress
import re
from collections.abc import Callable, Iterable
from functools import reduce
from operator import or_
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    create_model,
    field_validator,
    model_validator,
)
from pydantic.alias_generators import to_camel

from tasks.gateway import kinds
from tasks.gateway.kinds import CONTROLLER, GROUP, KINDS, MOST_OBJECTS, Shape
from tasks.gateway.publish.rules import identity
from tasks.runtime.values.dns import DOMAIN, LABEL

_CONFLICT = {"status": "False", "reason": "GatewayConflict", "message": "Another Gateway is in use"}


def _no_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a whole number, not true or false")
    return value


def _boolean_as_text(value: Any) -> Any:
    return str(value) if isinstance(value, bool) else value


def _text(pattern: str, longest: int) -> Any:
    return Field(pattern=f"^{pattern}$", max_length=longest)


def _number(least: int, most: int) -> Any:
    return Field(ge=least, le=most)


_Whole = BeforeValidator(_no_boolean)
Count = Annotated[int, _number(0, 2**31 - 1), _Whole]
Name = Annotated[str, _text(DOMAIN, 253)]
Namespace = Annotated[str, _text(LABEL, 63)]
Group = Annotated[str, _text(f"({DOMAIN})?", 253)]
KindName = Annotated[str, _text("[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?", 63)]


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid", alias_generator=to_camel, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _blank_means_absent(cls, values: Any) -> Any:
        if not isinstance(values, dict) or not (None in values.values() or "" in values.values()):
            return values
        return {
            key: value
            for key, value in values.items()
            if value is not None and (value != "" or key not in ("namespace", "sectionName"))
        }


class Condition(Part):
    type: Annotated[str, _text(f"({DOMAIN}/)?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]", 316)]
    status: Annotated[
        Literal["True", "False", "Unknown"],
        BeforeValidator(
            _boolean_as_text, json_schema_input_type=Literal["True", "False", "Unknown"] | bool
        ),
    ]
    reason: Annotated[str, _text("[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?", 1024)]
    message: str = Field("", max_length=kinds.LONGEST_MESSAGE)


def _last_of_each_type(conditions: list[Condition]) -> list[Condition]:
    return list({condition.type: condition for condition in conditions}.values())


def _refuse_repeats(names: Iterable[str]) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise ValueError(f"{name} is listed twice. Keep one")
        seen.add(name)


def _distinct(name_of: Callable[[Any], str]) -> AfterValidator:
    def check(items: list[Any]) -> list[Any]:
        _refuse_repeats(map(name_of, items))
        return items

    return AfterValidator(check)


Conditions = Annotated[
    list[Condition], Field(max_length=kinds.MOST_CONDITIONS), AfterValidator(_last_of_each_type)
]


class Reference(Part):
    group: Group = GROUP
    kind: KindName = "Gateway"
    namespace: Namespace | None = Field(None, description="By default the object's own.")
    name: str = Field(min_length=1, max_length=253)
    section_name: Name | None = None
    port: Annotated[int, _number(1, 65535), _Whole] | None = None


class Parent(Part):
    parent_ref: Reference
    conditions: Conditions = Field(min_length=1)


class Ancestor(Part):
    ancestor_ref: Reference
    conditions: Conditions = Field(min_length=1)


class SupportedKind(Part):
    group: Group = GROUP
    kind: KindName


class Listener(Part):
    name: Name
    attached_routes: Count = 0
    supported_kinds: list[SupportedKind] = Field(default_factory=list, max_length=8)
    conditions: Conditions = Field(default_factory=list)


Listeners = Annotated[list[Listener], Field(max_length=64), _distinct(lambda each: each.name)]


class Address(Part):
    type: Annotated[str, _text(f"(Hostname|IPAddress|NamedAddress|{CONTROLLER})", 253)] = (
        "IPAddress"
    )
    value: str = Field(min_length=1, max_length=253)

    @field_validator("value")
    @classmethod
    def _fits_its_type(cls, value: str, info: Any) -> str:
        if info.data.get("type") == "Hostname" and not re.fullmatch(rf"(\*\.)?{DOMAIN}", value):
            raise ValueError("expected a hostname in lower case")
        if info.data.get("type") == "IPAddress":
            try:
                ipaddress.ip_address(value.replace("%", "/"))  # the API takes no IPv6 zone
            except ValueError:
                raise ValueError("expected an IP address. For a name, add type: Hostname") from None
        return value


class Service(Part):
    namespace: Namespace | None = Field(None, description="By default the Gateway's.")
    name: Namespace


class Feature(Part):
    name: str = Field(min_length=1)


class Verdict(Part):
    kind: str
    name: Name
    uid: str = Field(min_length=1, max_length=128, description="The object's metadata.uid.")
    observed_generation: Annotated[int, _number(1, 2**63 - 1), _Whole] = Field(
        description="The metadata.generation from which this status was computed."
    )


class NamespacedVerdict(Verdict):
    namespace: Namespace


class ClassVerdict(Verdict):
    conditions: Conditions
    supported_features: (
        Annotated[list[Feature], Field(max_length=64), _distinct(lambda each: each.name)] | None
    ) = None

    @model_validator(mode="after")
    def _sorted_features(self) -> Self:
        if self.supported_features:
            self.supported_features.sort(key=lambda feature: feature.name)
        return self


class ConditionsVerdict(NamespacedVerdict):
    conditions: Conditions


class ListenerSetVerdict(NamespacedVerdict):
    conditions: Conditions = Field(default_factory=list)
    listeners: Listeners = Field(default_factory=list)


class GatewayVerdict(ListenerSetVerdict):
    addresses: list[Address] = Field(default_factory=list, max_length=kinds.MOST_ADDRESSES)
    service: Service | None = Field(None, description="The addresses follow this Service.")
    ignored: bool = Field(False, description="Another Gateway won: no addresses or listeners.")
    attached_listener_sets: Count | None = None

    @model_validator(mode="after")
    def _settled(self) -> Self:
        if self.addresses and self.service:
            raise ValueError("it has both addresses and a service. Keep one")
        if self.service:
            self.service.namespace = self.service.namespace or self.namespace
        if self.ignored:
            self.addresses, self.service, self.listeners = [], None, []
            usual = [
                Condition.model_validate({"type": each, **_CONFLICT})
                for each in ("Accepted", "Programmed")
            ]
            self.conditions = _last_of_each_type(usual + self.conditions)
            if len(self.conditions) > kinds.MOST_CONDITIONS:
                raise ValueError("its conditions leave no room for Accepted and Programmed")
        return self


def _refuse_repeated(references: list[Reference], namespace: str) -> None:
    if len(references) > 1:
        _refuse_repeats(identity(each.model_dump(by_alias=True), namespace) for each in references)


class RouteVerdict(NamespacedVerdict):
    parents: list[Parent] = Field(max_length=kinds.PARENTS.limit)

    @field_validator("parents")
    @classmethod
    def _distinct_parents(cls, parents: list[Parent], info: Any) -> list[Parent]:
        _refuse_repeated([each.parent_ref for each in parents], info.data.get("namespace"))
        return parents


class PolicyVerdict(NamespacedVerdict):
    ancestors: list[Ancestor] = Field(max_length=kinds.ANCESTORS.limit)

    @field_validator("ancestors")
    @classmethod
    def _distinct_ancestors(cls, ancestors: list[Ancestor], info: Any) -> list[Ancestor]:
        _refuse_repeated([each.ancestor_ref for each in ancestors], info.data.get("namespace"))
        return ancestors


MODELS: dict[Shape, type[Verdict]] = {
    "class": ClassVerdict,
    "gateway": GatewayVerdict,
    "listenerSet": ListenerSetVerdict,
    "route": RouteVerdict,
    "policy": PolicyVerdict,
    "conditions": ConditionsVerdict,
}


class Envelope(Part):
    """The statuses that one controller wants kubetend to keep."""

    controller_name: Annotated[str, _text(CONTROLLER, 253)]
    revision: Annotated[int, _number(0, 2**63 - 1), _Whole] = Field(
        description="Grows with every change. An older one is refused."
    )
    complete: bool = Field(False, description="Whether it replaces the snapshot, and prunes.")
    objects: list[Any]


def json_schema() -> dict[str, Any]:
    literal: Any = Literal
    rows = [
        create_model(name, __base__=MODELS[kind.shape], kind=(literal[name], ...))
        for name, kind in KINDS.items()
    ]
    listed: Any = list
    objects = (listed[reduce(or_, rows)], Field(max_length=MOST_OBJECTS))
    whole = create_model("Statuses", __base__=Envelope, __doc__=Envelope.__doc__, objects=objects)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **whole.model_json_schema()}
