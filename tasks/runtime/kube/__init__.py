"""The Kubernetes API client. `Kube` is public under this name: a `Watch` takes one."""

from tasks.runtime.kube.client import Kube

__all__ = ["Kube"]
