"""Ledger keys: `statefulset/NAMESPACE/NAME`, or `tidbcluster/...` for all of a cluster's sets."""

from dataclasses import dataclass

from tasks.runtime.errors import BadInput

STATEFUL_SET = "statefulset"
TIDB_CLUSTER = "tidbcluster"


@dataclass(frozen=True)
class Key:
    kind: str
    namespace: str
    name: str

    @classmethod
    def parse(cls, text: str) -> "Key":
        parts = text.split("/")
        if len(parts) != 3 or not all(parts) or parts[0] not in (STATEFUL_SET, TIDB_CLUSTER):
            raise BadInput(
                f"{text!r} names no object. "
                "Write statefulset/NAMESPACE/NAME or tidbcluster/NAMESPACE/NAME."
            )
        return cls(*parts)

    def __str__(self) -> str:
        return f"{self.kind}/{self.namespace}/{self.name}"
