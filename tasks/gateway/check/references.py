"""Follows references: grants, namespace selectors, and the nearest name to a missing one."""

import difflib
from bisect import bisect
from collections import defaultdict
from typing import Any

from tasks.gateway.check import specs
from tasks.gateway.check.faults import Faults, Problem
from tasks.gateway.check.inventory import Inventory, Item, Key, key_of, qualified, usual_group
from tasks.gateway.kinds import GROUP
from tasks.runtime.errors import BadInput
from tasks.runtime.values import selectors

_NEIGHBOURS = 3  # names compared on each side, so that many faults cost no more than many routes


class Grants:
    def __init__(self, inventory: Inventory) -> None:
        self._granted = {
            (
                qualified(grantee.group, grantee.kind),
                grantee.namespace,
                Key(qualified(to.group, to.kind), grant.key.namespace, to.name),
            )
            for grant in inventory.oldest_first("ReferenceGrant")
            for grantee in grant.spec.grantees
            for to in grant.spec.to
        }

    def permit(self, referrer: Key, target: Key) -> bool:
        return target.namespace == referrer.namespace or any(
            (referrer.kind, referrer.namespace, each) in self._granted
            for each in (target, target._replace(name=""))
        )


class References:
    def __init__(self, inventory: Inventory, faults: Faults) -> None:
        self.inventory = inventory
        self.faults = faults
        self._grants = Grants(inventory)
        self._names: dict[str, _Names] = {}

    def forbidden(self, referrer: Key, target: Key) -> Problem | None:
        if self._grants.permit(referrer, target):
            return None
        grant = Key("ReferenceGrant", target.namespace, "")
        if why := self.inventory.why_unread(grant):
            self.faults.skip(grant._replace(name=f"for {target.name}"), why)
            return None
        kind, _, group = target.kind.partition(".")
        return Problem(
            "RefNotPermitted",
            f"no ReferenceGrant lets {referrer.kind}s in {referrer.namespace} use {target}.",
            f"Add: {{apiVersion: {GROUP}/v1beta1, kind: ReferenceGrant, metadata: {{namespace: "
            f"{target.namespace}, name: {referrer.namespace}-to-{target.name}}}, spec: {{from: "
            f"[{{group: {GROUP}, kind: {referrer.kind}, namespace: {referrer.namespace}}}], to: "
            f'[{{group: "{group or usual_group(kind)}", kind: {kind}, name: {target.name}}}]}}}}',
            cause=f"grant {referrer.kind} {referrer.namespace} {target}",
        )

    def is_unread(self, key: Key) -> bool:
        """Whether an object that is not here may exist. If so, it is reported as not checked."""
        if why := self.inventory.why_unread(key):
            self.faults.skip(key, why)
        return bool(why)

    def find(self, key: Key, reason: str) -> Item[Any] | Problem | None:
        """The object, or that it is missing, or None where that is unknown."""
        if item := self.inventory.get(key):
            return item if item.spec is not None else None
        if self.is_unread(key):
            return None
        if key.kind not in self._names:
            self._names[key.kind] = _Names(list(self.inventory.items[key.kind]))
        if why := self.possible_maker(key):
            self.faults.skip(key, why)
            return None
        create = "Create it" if self.inventory.is_live else "Add its manifest or --live"
        action = self._names[key.kind].hint(key) or f"{create}, or correct the reference."
        return Problem(reason, f"there is no {key}.", action, cause=f"no {key}")

    def possible_maker(self, key: Key) -> str:
        """A name that is all but an existing one is a slip, whatever a chart may make."""
        if key.kind in self._names and self._names[key.kind].is_slip(key):
            return ""
        return self.inventory.makers.possible(key.kind.partition(".")[0], key.namespace, key.name)

    def bad_parameters(self, reference: specs.Reference | None, namespace: str) -> Problem | None:
        if reference is None:
            return None
        key = key_of(reference, namespace)
        # A manifest of a custom kind does not say whether the kind has namespaces.
        if not key.namespace and any(e.name == key.name for e in self.inventory.items[key.kind]):
            return None
        found = self.find(key, "InvalidParameters")
        if isinstance(found, Problem):
            return found.at("parametersRef")._replace(choice=True)
        return None

    def excludes(self, rule: specs.Namespaces, default: str, home: str, namespace: str) -> str:
        """Why the rule, of an object in `home`, keeps that namespace out; "" if it does not."""
        source = rule.source or default
        if source == "All" or (source == "Same" and namespace == home):
            return ""
        if source != "Selector":
            return f"admits only namespace {home}" if source == "Same" else "admits no namespace"
        key = Key("Namespace", "", namespace)
        known = self.inventory.get(key)
        labels = {**(known.spec if known else {}), "kubernetes.io/metadata.name": namespace}
        selector = rule.selector.model_dump(by_alias=True) if rule.selector else None
        try:
            if selectors.matches(selector, labels) or (
                not known and _needs_labels(rule.selector) and self.is_unread(key)
            ):
                return ""
            wanted = selectors.as_query(selector) if selector else "(no selector is given)"
        except BadInput:
            return "has a namespace selector that is not valid"
        unseen = "" if known else f" ({key} was not given, so it has no labels)"
        return f"admits only namespaces labelled {wanted}{unseen}"


def _needs_labels(selector: specs.Selector | None) -> bool:
    keys = selector and {
        *(selector.match_labels or ()),
        *(e.key for e in selector.match_expressions),
    }
    return bool(keys and keys != {"kubernetes.io/metadata.name"})


class _Names:
    """One kind's names. A typo leaves the start or the end alone, so both orders are kept."""

    def __init__(self, keys: list[Key]) -> None:
        self._homes: dict[str, list[Key]] = defaultdict(list)
        for key in keys:
            self._homes[key.name].append(key)
        self._forwards = sorted((key.namespace, key.name) for key in keys)
        self._backwards = sorted((key.namespace, key.name[::-1]) for key in keys)
        self._hints: dict[Key, str] = {}

    def _near(self, key: Key) -> set[str]:
        backwards = _around(self._backwards, key.namespace, key.name[::-1])
        return {*_around(self._forwards, key.namespace, key.name), *(n[::-1] for n in backwards)}

    def is_slip(self, key: Key) -> bool:
        """Whether a letter or two, or a Gateway's namespace, keep it from naming an object."""
        names = [name for name in self._near(key) if abs(len(name) - len(key.name)) <= 1]
        is_misplaced = key.kind == "Gateway" and key.name in self._homes
        length = len(key.name) + 1
        alike = 1 - (2.5 if length > 8 else 1.5) / length
        return is_misplaced or bool(difflib.get_close_matches(key.name, names, 1, max(alike, 0.6)))

    def hint(self, key: Key) -> str:
        if key not in self._hints:
            names = self._near(key)
            hints = [f"Did you mean {n!r}?" for n in difflib.get_close_matches(key.name, names, 1)]
            hints += [
                f"There is {other.path}: set `namespace: {other.namespace}`."
                for other in self._homes.get(key.name, [])[:1]
            ]
            self._hints[key] = " ".join(hints)
        return self._hints[key]


def _around(names: list[tuple[str, str]], namespace: str, name: str) -> list[str]:
    middle = bisect(names, (namespace, name))
    near = names[max(0, middle - _NEIGHBOURS) : middle + _NEIGHBOURS]
    return [each for home, each in near if home == namespace]
