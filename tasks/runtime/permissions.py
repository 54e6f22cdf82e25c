"""The RBAC rules that code declares beside its requests."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Permission:
    """One RBAC rule: in the served namespaces, cluster-wide, or in the fleet's own namespace."""

    group: str
    resources: tuple[str, ...]
    verbs: tuple[str, ...]
    scope: Literal["served", "cluster", "home"] = "served"
    names: tuple[str, ...] = ()
