"""One tenant's API server. Whatever goes wrong there is an error for that tenant alone."""

from collections.abc import Iterator
from contextlib import contextmanager

from tasks.runtime import errors
from tasks.runtime.kube import Kube, events
from tasks.runtime.objects import INGRESSES, NAMESPACES, Object, uid_of
from tasks.runtime.retry import retry_after

_PERMISSIONS = (
    "Its credentials need get on namespaces; get, list, watch and patch on ingresses; "
    "update on ingresses/status; and create on events."
)


class TenantError(errors.KubetendError):
    """A tenant cannot be used, so nothing is known about its Ingresses."""


class TenantDown(TenantError):
    """It gives no answer, which makes every further request as slow as the timeout."""


class TenantBusy(TenantError, errors.Transient):
    """It has sent a Retry-After, which holds for all of its keys."""


class TenantCluster:
    def __init__(self, name: str, kube: Kube) -> None:
        self.name = name
        self.kube = kube

    def identity(self) -> str:
        return uid_of(self.namespace("kube-system"))

    def namespace(self, name: str) -> Object:
        with self._blamed():
            return self._checked(self.kube.get(NAMESPACES, None, name), "Namespace")

    def ingress(self, namespace: str, name: str) -> Object | None:
        """None only when the server names this very Ingress as missing."""
        with self._blamed():
            try:
                return self._checked(self.kube.get(INGRESSES, namespace, name), "Ingress")
            except errors.NotFound as error:
                if f'"{name}"' in error.detail:
                    return None
                raise

    def pages(self) -> Iterator[list[Object]]:
        with self._blamed():
            for page in self.kube.pages(INGRESSES):
                yield self._checked(page, "IngressList")["items"]

    def add_metadata(self, ingress: Object, metadata: Object) -> Object:
        with self._blamed():
            return self.kube.patch(INGRESSES, ingress, {"metadata": metadata})

    def set_status(self, ingress: Object, status: Object) -> None:
        with self._blamed():
            self.kube.update(INGRESSES, {**ingress, "status": status}, subresource="status")

    def warn(self, ingress: Object, reason: str, message: str) -> None:
        with self._blamed():
            events.emit(self.kube, ingress, reason, message, warning=True)

    def _checked(self, reply: Object, kind: str) -> Object:
        if reply.get("kind") != kind or not isinstance(reply.get("metadata"), dict):
            raise errors.ServerError(f"Its reply is no {kind}. Check the server's URL.")
        return reply

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except (errors.Conflict, errors.LeaseLost):
            raise
        except errors.Forbidden as error:
            raise TenantError(f"Tenant {self.name}: {error.detail}. {_PERMISSIONS}") from error
        except errors.Unreachable as error:
            raise TenantDown(f"Tenant {self.name}: {error}") from error
        except errors.KubetendError as error:
            if seconds := retry_after(error):
                busy = TenantBusy(f"Tenant {self.name}: {error}")
                busy.retry_after = seconds
                raise busy from error
            raise TenantError(f"Tenant {self.name}: {error}") from error
