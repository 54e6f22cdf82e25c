"""The RBAC that a fleet needs, derived from what its systems declare."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from tasks.runtime import identity, pause
from tasks.runtime.settings import Settings
from tasks.runtime.system import Permission
from tasks.runtime.values.objects import Object
from workers.systems import enabled

_GROUP = "rbac.authorization.k8s.io"


@dataclass(frozen=True)
class Account:
    namespace: str
    name: str

    @property
    def user(self) -> str:
        return f"system:serviceaccount:{self.namespace}:{self.name}"

    def settings(self, given: Settings) -> Settings:
        """The settings as a pod that runs as this account would read them."""
        if "home_namespace" in given.model_fields_set:
            return given
        return given.model_copy(update={"home_namespace": self.namespace})


def needs(settings: Settings) -> dict[str, list[Permission]]:
    """What each enabled system needs, and under `fleet` what all of them do."""
    systems = {system.name: [*system.permissions(settings)] for system in enabled(settings)}
    return {"fleet": [pause.PERMISSION, identity.PERMISSION], **systems}


def places(permission: Permission, settings: Settings) -> list[str | None]:
    """The namespaces in which a permission must hold. None is the whole cluster."""
    if permission.scope == "served":
        return settings.scopes
    return [settings.home_namespace if permission.scope == "home" else None]


def rule(permission: Permission) -> Object:
    return {
        "apiGroups": [permission.group],
        "resources": [*permission.resources],
        **({"resourceNames": [*permission.names]} if permission.names else {}),
        "verbs": [*permission.verbs],
    }


def manifests(settings: Settings, account: Account) -> Iterator[Object]:
    """One role and one binding for the cluster, and for each namespace that needs them."""
    rules: dict[str | None, list[Object]] = {}
    for permission in dict.fromkeys(each for group in needs(settings).values() for each in group):
        for place in places(permission, settings):
            rules.setdefault(place, []).append(rule(permission))
    for place, granted in rules.items():
        yield from _grant(account, place, granted)


def cluster_wide(permissions: Iterable[Permission], account: Account) -> list[Object]:
    return _grant(account, None, map(rule, permissions))


def _grant(account: Account, namespace: str | None, rules: Iterable[Object]) -> list[Object]:
    kind = "Role" if namespace else "ClusterRole"
    name = f"{account.namespace}-{account.name}"
    metadata = {"name": name, **({"namespace": namespace} if namespace else {})}
    return [
        {"apiVersion": f"{_GROUP}/v1", "kind": kind, "metadata": metadata, "rules": [*rules]},
        {
            "apiVersion": f"{_GROUP}/v1",
            "kind": f"{kind}Binding",
            "metadata": metadata,
            "roleRef": {"apiGroup": _GROUP, "kind": kind, "name": name},
            "subjects": [{"kind": "ServiceAccount", **vars(account)}],
        },
    ]
