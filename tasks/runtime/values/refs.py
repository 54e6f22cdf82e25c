"""The name of an object, or of anything else that a finding can be about."""

from typing import NamedTuple

from tasks.runtime.values.objects import Object, name_of, namespace_of


class ObjectRef(NamedTuple):
    kind: str
    namespace: str  # empty for what has none: a Node, a tenant, an etcd member
    name: str

    @classmethod
    def of(cls, obj: Object) -> "ObjectRef":
        return cls(obj["kind"], namespace_of(obj), name_of(obj))

    @property
    def path(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    def __str__(self) -> str:
        """As findings and silences write it: `service/shop/web`."""
        return f"{self.kind.lower()}/{self.path}"
