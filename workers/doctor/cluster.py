"""Do the credentials work, may they do all that the systems need, and which CRDs are there?"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from tasks.runtime.errors import Forbidden, KubetendError, NotServed, Unauthorized
from tasks.runtime.kube import Kube
from tasks.runtime.settings import Settings
from tasks.runtime.system import Permission, System
from tasks.runtime.values.objects import NAMESPACES, Resource, dig
from workers.doctor.check import Check
from workers.rbac import Account, needs, places
from workers.systems import enabled

_WHO_AM_I = Resource("authentication.k8s.io", "v1", "selfsubjectreviews", "SelfSubjectReview")
_MAY_I = Resource(
    "authorization.k8s.io", "v1", "selfsubjectaccessreviews", "SelfSubjectAccessReview"
)
_MAY_THEY = Resource("authorization.k8s.io", "v1", "subjectaccessreviews", "SubjectAccessReview")
_THREADS = 8


class Access(NamedTuple):
    verb: str
    group: str
    resource: str
    name: str
    namespace: str | None

    @property
    def target(self) -> str:
        resource, slash, subresource = self.resource.partition("/")
        kind = f"{resource}{self.group and '.'}{self.group}{slash}{subresource}"
        where = f"in {self.namespace}" if self.namespace else "cluster-wide"
        return " ".join(filter(None, (kind, self.name, where)))


def check_cluster(kube: Kube, settings: Settings, account: Account | None) -> Iterator[Check]:
    """Permissions are those of `account`, or else of the credentials in use."""
    try:
        version = kube.read("reach the cluster", "/version").get("gitVersion")
        where = kube.transport.credentials.identity
        yield Check("credentials", "ok", f"{_who_am_i(kube)} on Kubernetes {version}, {where}")
        yield from _home(kube, settings.home_namespace)
        for name, permissions in needs(settings).items():
            if wanted := _accesses(permissions, settings):
                yield _permissions(kube, name, wanted, account)
        for system in enabled(settings):
            if system.custom_resources:
                yield _custom_resources(kube, system)
    except Forbidden as error:
        fix = "Use credentials that may create access reviews, or leave out --as."
        yield Check("permissions", "failed", error.detail, fix)
    except KubetendError as error:
        fix = "Check that `kubectl auth whoami` works with the same kubeconfig and context."
        detail = error.detail if isinstance(error, Unauthorized) else str(error)
        yield Check("credentials", "unreachable", detail, fix)


def _who_am_i(kube: Kube) -> str:
    try:
        return str(dig(kube.create(_WHO_AM_I, {}), "status", "userInfo", "username"))
    except (Forbidden, NotServed):  # anonymous, or a cluster older than 1.28
        return "an unnamed user"


def _home(kube: Kube, namespace: str) -> Iterator[Check]:
    try:
        if not kube.find(NAMESPACES, None, namespace):
            fix = f"Run `kubectl create namespace {namespace}`, or correct home_namespace."
            yield Check("home namespace", "failed", f"{namespace} does not exist", fix)
    except Forbidden:
        pass  # the fleet itself has no need to look


def _accesses(permissions: Sequence[Permission], settings: Settings) -> list[Access]:
    accesses = (
        Access(verb, permission.group, resource, name, place)
        for permission in permissions
        for place in places(permission, settings)
        for resource in permission.resources
        for name in permission.names or ("",)
        for verb in permission.verbs
    )
    return list(dict.fromkeys(accesses))


def _permissions(kube: Kube, name: str, wanted: Sequence[Access], account: Account | None) -> Check:
    with ThreadPoolExecutor(_THREADS) as pool:
        answers = list(pool.map(partial(_is_allowed, kube, account), wanted))
    missing: dict[str, list[str]] = {}
    for access, allowed in zip(wanted, answers, strict=True):
        if not allowed:
            missing.setdefault(access.target, []).append(access.verb)
    if not missing:
        return Check(f"{name} permissions", "ok", f"all {len(wanted)} granted")
    detail = "; ".join(f"{', '.join(verbs)} {target}" for target, verbs in missing.items())
    subject = f"{account.namespace}/{account.name}" if account else "NAMESPACE/SERVICEACCOUNT"
    fix = f"Upgrade the chart, or run `kubetend rbac {subject} | kubectl apply -f -`."
    return Check(f"{name} permissions", "failed", f"cannot {detail}", fix)


def _is_allowed(kube: Kube, account: Account | None, access: Access) -> bool:
    resource, _, subresource = access.resource.partition("/")
    attributes = {**access._asdict(), "resource": resource, "subresource": subresource}
    spec: dict[str, object] = {"resourceAttributes": attributes}
    if account:
        groups = ["system:serviceaccounts", f"system:serviceaccounts:{account.namespace}"]
        spec.update(user=account.user, groups=[*groups, "system:authenticated"])
    review = kube.create(_MAY_THEY if account else _MAY_I, {"spec": spec})
    return bool(dig(review, "status", "allowed"))


def _custom_resources(kube: Kube, system: System) -> Check:
    check = f"{system.name} CRDs"
    if absent := [each for each in system.custom_resources if not kube.serves(each)]:
        kinds = ", ".join(each.kind for each in absent)
        groups = ", ".join(sorted({each.group for each in absent}))
        fix = f"If you use these kinds, install their CRDs from {groups}. No restart is needed."
        return Check(check, "warning", f"not installed, so not served: {kinds}", fix)
    return Check(check, "ok", f"all {len(system.custom_resources)} installed")
