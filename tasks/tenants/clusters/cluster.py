"""One tenant's API server. Whatever goes wrong there is an error for that tenant alone."""

from collections.abc import Iterator
from contextlib import contextmanager

from tasks.runtime import errors
from tasks.runtime.kube import Kube, events
from tasks.runtime.retry import retry_after
from tasks.runtime.values.objects import NAMESPACES, Object, Resource, name_of, namespace_of, uid_of
from tasks.tenants.clusters.rights import may_list
from tasks.tenants.rules import Refusal

_PERMISSIONS = "`kubetend rbac --tenant` prints the roles that its credentials need."


class TenantError(errors.KubetendError):
    """A tenant cannot be used, so nothing is known about its objects."""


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

    def serves(self, resource: Resource) -> bool:
        """A built-in kind is taken for granted, so that a wrong URL stays an error."""
        with self._blamed():
            return bool(resource.version) or self.kube.serves(resource)

    def find(self, resource: Resource, namespace: str, name: str) -> Object | None:
        """None only when the server names this very object as missing."""
        with self._blamed():
            try:
                found = self._checked(self.kube.get(resource, namespace, name), resource.kind)
            except errors.NotFound as error:
                if f'"{name}"' in error.detail:
                    return None
                raise
            # Its own name decides where its copy goes, and the server may be the tenant's.
            if (namespace_of(found), name_of(found)) != (namespace, name):
                raise errors.ServerError(f"Its reply is not {namespace}/{name}. Check its server.")
            return found

    def pages(self, resource: Resource, fields: str = "") -> Iterator[list[Object]]:
        with self._blamed():
            for page in self.kube.pages(resource, fields=fields):
                yield self._checked(page, f"{resource.kind}List")["items"]

    def labelled(self, resource: Resource, namespace: str, labels: str) -> list[Object]:
        with self._blamed():
            return list(self.kube.list(resource, namespace, labels=labels))

    def any_visible(self, resource: Resource) -> Object | None:
        """The metadata of one object, if the kind is served and may be listed."""
        with self._blamed():
            if not (self.kube.serves(resource) and may_list(self.kube, resource)):
                return None
            return next(iter(next(self.kube.pages(resource, metadata_only=True))["items"]), None)

    def add_metadata(self, resource: Resource, obj: Object, metadata: Object) -> Object:
        with self._blamed():
            return self.kube.patch(resource, obj, {"metadata": metadata})

    def set_status(self, resource: Resource, obj: Object, status: Object) -> Object:
        with self._blamed():
            return self.kube.update(resource, {**obj, "status": status}, subresource="status")

    def warn(self, obj: Object, refusal: Refusal) -> None:
        with self._blamed():
            events.emit(self.kube, obj, refusal.reason, refusal.message, warning=True)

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
