"""Ledger keys: `KIND/NAMESPACE/NAME`. A TidbCluster's key stands for all of its StatefulSets."""

from dataclasses import dataclass

from tasks.runtime.dns import is_label, is_name
from tasks.runtime.errors import BadInput
from tasks.runtime.objects import Object, name_of, namespace_of

STATEFUL_SET = "statefulset"
TIDB_CLUSTER = "tidbcluster"
CLAIM = "persistentvolumeclaim"


@dataclass(frozen=True, order=True)
class Key:
    kind: str
    namespace: str
    name: str

    @classmethod
    def parse(cls, text: str) -> "Key":
        kind, _, place = text.partition("/")
        namespace, _, name = place.partition("/")
        if kind in (STATEFUL_SET, TIDB_CLUSTER, CLAIM) and is_label(namespace) and is_name(name):
            return cls(kind, namespace, name)
        raise BadInput(
            f"{text!r} names no object. Write KIND/NAMESPACE/NAME, "
            f"where KIND is {STATEFUL_SET}, {TIDB_CLUSTER} or {CLAIM}."
        )

    @classmethod
    def of(cls, obj: Object) -> "Key":
        return cls(obj["kind"].lower(), namespace_of(obj), name_of(obj))

    def __str__(self) -> str:
        return f"{self.kind}/{self.namespace}/{self.name}"
