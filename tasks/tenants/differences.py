"""One way in which the host is not as a tenant asked. Its JSON and its finding are views of it."""

from dataclasses import dataclass, field
from typing import Literal, get_args

from tasks.runtime.values.objects import Object
from tasks.tenants.mirrors.kinds import MIRRORS
from tasks.tenants.names import Key
from tasks.tenants.rules import Refusal

Kind = Literal[
    "missing",
    "spec",
    "metadata",
    "status",
    "transparent",
    "orphan",
    "uid-mismatch",
    "refused",
    "exposed",
    "withheld",
    "backend",
    "shared-host",
    "stray",
    "dropped",
    "ignored",
]
KINDS: tuple[Kind, ...] = get_args(Kind)
DOWNWARD_KINDS = ("missing", "spec", "metadata")
UPWARD_KINDS = ("status", "transparent")
STALE_KINDS = ("orphan", "uid-mismatch")
DRIFT_KINDS = DOWNWARD_KINDS + UPWARD_KINDS + STALE_KINDS
REFUSAL_KINDS = ("refused", "exposed", "withheld")  # the object's own pass reports these
ADVISORY_KINDS = ("backend", "dropped", "ignored")  # the copy is in step all the same
ERROR_KINDS = ("exposed", "withheld", "shared-host")

Maker = Literal["kubetend", "virtualcluster"]


@dataclass(slots=True)
class Difference:
    kind: Kind
    key: Key
    message: str
    fields: list[Object] = field(default_factory=list)
    managed_by: Maker = "kubetend"
    copy: Object | None = field(default=None, repr=False)  # a stale one, to delete
    cause: Refusal | None = None  # what the tenant is told
    uid: str = ""  # the original's, where the patrol tells the tenant
    needs_pass: bool = False  # a refusal with a reservation to withdraw, or a tenant to tell

    def as_json(self) -> Object:
        return {
            "kind": self.kind,
            "resource": MIRRORS[self.key.kind].resource.kind,
            "namespace": self.key.namespace,
            "name": self.key.name,
            "managedBy": self.managed_by,
            "message": self.message,
            "fields": self.fields,
        }


def key_in(tenant: str, shown: Object) -> Key:
    """The key of a difference's JSON. Version 0.1.0 stored no `resource`."""
    return Key(tenant, shown["namespace"], shown["name"], shown.get("resource", "Ingress").lower())
