"""Which Kubernetes cluster something is connected to, and whether two of those are one. No I/O."""

from dataclasses import dataclass

from tasks.runtime.permissions import Permission

NAMESPACE = "kube-system"  # it cannot be deleted, so its UID lasts as long as the cluster
PERMISSION = Permission("", ("namespaces",), ("get",), "cluster", names=(NAMESPACE,))


@dataclass(frozen=True)
class Identity:
    server: str
    context: str = ""  # empty in a pod, which has no kubeconfig
    ca: str = ""  # a hash; empty where the system's CAs are trusted
    uid: str = ""  # of kube-system; empty if the server could not be asked

    def is_same(self, other: "Identity") -> bool | None:
        """None if that cannot be told: one cluster may have many addresses and CAs."""
        if self.uid and other.uid:
            return self.uid == other.uid
        if self.ca != other.ca:
            return None
        # A pod's CA is its cluster's own. A kubeconfig's may be that of a proxy for many clusters.
        in_pod = not (self.context and other.context)
        return True if self.server == other.server or (self.ca and in_pod) else None

    def __str__(self) -> str:
        name = f"context {self.context}" if self.context else "the pod's own cluster"
        return f"{name} ({self.server}{self.uid and f', {NAMESPACE} UID {self.uid}'})"
