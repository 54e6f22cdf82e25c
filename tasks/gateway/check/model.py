"""What a check works out: who is attached to whom, and what is wrong with each."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from tasks.gateway.check import specs
from tasks.gateway.check.faults import Faults
from tasks.gateway.check.faults import Problem as Problem
from tasks.gateway.check.inventory import Inventory, Item, Key
from tasks.runtime.values.certificates import Certificate


@dataclass(slots=True, eq=False)
class Listener:
    spec: specs.ListenerSpec
    parent: Parent
    kinds: list[str] = field(default_factory=list)
    refusal: Problem | None = None
    unresolved: list[Problem] = field(default_factory=list)
    overlaps: bool = False
    lacks_certificate: bool = False
    unchecked: bool = False  # a reference could not be followed
    certificates: dict[Key, Certificate] = field(default_factory=dict)
    routes: dict[Route, None] = field(default_factory=dict)  # oldest first

    def __str__(self) -> str:
        return f"listener {self.spec.name} of {self.parent.item.key}"

    @property
    def is_sound(self) -> bool:
        return not (self.refusal or self.lacks_certificate)

    @property
    def is_usable(self) -> bool:
        return self.is_sound and not self.parent.refusal and bool(self.parent.controller)


@dataclass(slots=True, eq=False)
class Parent:
    """A Gateway or a ListenerSet."""

    item: Item[Any]
    controller: str  # "" if no controller will report on it
    owner: Parent | None = None  # a ListenerSet's Gateway
    listeners: list[Listener] = field(default_factory=list)
    sets: list[Parent] = field(default_factory=list)
    rejected: list[tuple[Route, Problem]] = field(default_factory=list)
    refusal: Problem | None = None
    unresolved: Problem | None = None  # of its own references
    unchecked: bool = False

    @property
    def gateway(self) -> Parent:
        return self.owner or self

    def all_listeners(self) -> Iterator[Listener]:
        for each in (self, *self.sets):
            yield from each.listeners


@dataclass(slots=True)
class Backend:
    key: Key
    port: int | None
    weight: int | None  # None for a mirror
    problem: Problem | None = None
    port_name: str = ""
    unchecked: bool = False

    def __str__(self) -> str:
        return f"{self.key}:{self.port}" if self.port else str(self.key)


@dataclass(slots=True, eq=False)
class Rule:
    index: int
    spec: specs.RuleSpec
    backends: list[Backend]
    dropped: Problem | None

    def __str__(self) -> str:
        return f"rules[{self.index}]" + (f" ({self.spec.name})" if self.spec.name else "")

    @property
    def redirect(self) -> specs.Redirect | None:
        return next((f.request_redirect for f in self.spec.filters if f.request_redirect), None)


@dataclass(slots=True)
class Attachment:
    """The verdict on one of a route's parentRefs."""

    reference: specs.ParentRef
    parent: Parent
    listeners: list[Listener]
    refusal: Problem | None


@dataclass(slots=True, eq=False)
class Route:
    item: Item[specs.RouteSpec]
    rules: list[Rule]
    attachments: list[Attachment] = field(default_factory=list)

    def backends(self) -> Iterator[Backend]:
        for rule in self.rules:
            yield from rule.backends


@dataclass(slots=True, eq=False)
class Policy:
    item: Item[specs.PolicySpec]
    unresolved: list[Problem] = field(default_factory=list)
    refusal: Problem | None = None  # whatever the target
    unchecked: bool = False
    ancestors: dict[Parent, Problem | None] = field(default_factory=dict)


@dataclass
class Analysis:
    inventory: Inventory
    faults: Faults
    classes: dict[Item[specs.ClassSpec], Problem | None]
    parents: dict[Key, Parent]
    routes: list[Route]  # oldest first
    policies: list[Policy]
    governing: dict[tuple[Key, str], Policy]  # by Service and port name, "" for every port

    @property
    def gateways(self) -> list[Parent]:
        return [parent for key, parent in sorted(self.parents.items()) if key.kind == "Gateway"]

    def policy_for(self, backend: Backend) -> Policy | None:
        governing = self.governing
        return governing.get((backend.key, backend.port_name)) or governing.get((backend.key, ""))
