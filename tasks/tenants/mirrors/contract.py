"""What is particular to a kind. The watches, the patrol and the deletion rules are shared."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from typing import NamedTuple

from tasks.runtime.values import dns
from tasks.runtime.values.objects import Object, Resource, annotations_of, labels_of, namespace_of
from tasks.tenants import claims, names, rules
from tasks.tenants.metadata import KeyRules
from tasks.tenants.paths import Path, Restrictions
from tasks.tenants.rules import Refusal
from tasks.tenants.settings import Policy
from tasks.tenants.tenant import Tenant

# A kind, and the name by which a copy in the same namespace refers to objects of that kind.
Need = tuple[str, str]


class Uses(NamedTuple):
    """What a site refers to in its own namespace."""

    services: list[tuple[str, int | str]]  # each with a port's number or name
    certificates: list[tuple[str, list[str]]]  # Secrets, each with the hosts that it is for

    def needs(self) -> set[Need]:
        found = {("service", name) for name, _ in self.services}
        found.update(("secret", name) for name, _ in self.certificates)
        return found


class Mirror(ABC):
    resource: Resource
    setting = ""  # the policy's field that switches the kind on; with none, it is always on
    content: tuple[str, ...] = ("spec",)  # the top-level fields that are copied
    fields = ""  # a field selector for the originals
    confidential = False  # nothing of its content may be shown

    @cached_property
    def kind(self) -> str:
        return self.resource.kind.lower()

    def is_on(self, policy: Policy) -> bool:
        return not self.setting or bool(getattr(policy, self.setting))

    @abstractmethod
    def is_wanted(
        self, tenant: Tenant, original: Object, copy: Object | None, needed: Callable[[Need], bool]
    ) -> bool:
        """Whether the host has a use for the object. `needed` asks the copies in its namespace."""

    def needs(self, copy: Object) -> set[Need]:
        return set()

    def keys(self, tenant: Tenant, original: Object, copy: Object | None) -> KeyRules:
        """The rules for the controller that will read the copy, once it is in step."""
        return tenant.keys

    def enforced(self, tenant: Tenant, copy: Object) -> Restrictions:
        """The restrictions that a copy has, and that its controller obeys."""
        return self.keys(tenant, copy, copy).enforced(annotations_of(copy))

    def refusal(
        self, tenant: Tenant, original: Object, copy: Object | None = None
    ) -> Refusal | None:
        """Why the policy forbids a copy."""
        return None

    def omission(
        self, tenant: Tenant, original: Object, copy: Object | None = None
    ) -> Refusal | None:
        """What the copy lacks, although the tenant may expect it to have an effect."""
        return None

    def claims(self, copy: Object) -> set[str]:
        """The names that no other owner may have while the copy has them."""
        return set()

    def new_claims(self, wanted: Object, copy: Object | None) -> set[str]:
        return self.claims(wanted) - self.claims(copy) if copy else self.claims(wanted)

    def wanted(
        self, tenant: Tenant, original: Object, copy: Object | None, cluster_uid: str
    ) -> Object:
        """The copy as it should be, keeping its identity, its status and the host's own keys."""
        copy = copy or rules.blank_copy(tenant, original)
        labels, annotations = self._metadata(tenant, original, copy)
        annotations.pop(names.RESERVED_HOSTS, None)
        annotations.pop(names.WITHHELD, None)
        annotations.update(rules.marks(tenant, original, cluster_uid))
        labels.update(tenant.labels)
        metadata = {**copy["metadata"], "labels": labels, "annotations": annotations}
        return {**copy, "metadata": metadata, **self._content(tenant, original, copy)}

    def has_content(self, wanted: Object, copy: Object) -> bool:
        return all(wanted.get(part) == copy.get(part) for part in self.content)

    def is_in_step(self, wanted: Object, copy: Object) -> bool:
        return (
            self.has_content(wanted, copy)
            and labels_of(wanted) == labels_of(copy)
            and annotations_of(wanted) == annotations_of(copy)
        )

    def content_differences(self, wanted: Object, copy: Object) -> Iterator[Object]:
        for part in self.content:
            if not self.confidential:
                yield from rules.differences(part, wanted.get(part), copy.get(part))
            elif wanted.get(part) != copy.get(part):
                yield {"path": part, "wanted": "(the tenant's)", "actual": "(not shown)"}

    def lacks_defaults(self, wanted: Object, copy: Object) -> bool:
        """Whether an update must ask for what the host fills in only on creation."""
        return False

    def is_more_open(self, tenant: Tenant, original: Object, copy: Object) -> bool:
        """Whether a copy that could not be updated may admit requests that the original bars."""
        asked = tenant.keys.restrictions(annotations_of(original))
        return bool(asked) and not asked <= self.enforced(tenant, copy)

    def exposes(self, tenant: Tenant, original: Object, copy: Object) -> bool:
        """Whether it is more open than the original, and in service."""
        return self.is_more_open(tenant, original, copy)

    @abstractmethod
    def _content(self, tenant: Tenant, original: Object, copy: Object) -> Object: ...

    @abstractmethod
    def _metadata(
        self, tenant: Tenant, original: Object, copy: Object
    ) -> tuple[dict[str, str], dict[str, str]]:
        """New dictionaries of the copy's labels and annotations, but for the marks."""


class Site(Mirror):
    """A kind that takes requests: it has host names, refers to backends and gets a status."""

    @abstractmethod
    def hosts(self, spec: Object) -> set[str]: ...

    @abstractmethod
    def uses(self, spec: Object) -> Uses: ...

    @abstractmethod
    def status_up(self, tenant: Tenant, original: Object, copy: Object | None) -> Object | None:
        """The status to give the original, unless it has it. With no copy, nothing serves it."""

    @abstractmethod
    def paths(self, obj: Object, restrictions: Restrictions = frozenset()) -> list[Path]:
        """The requests that it takes, each with those restrictions and its own."""

    @abstractmethod
    def _spec_without(self, copy: Object, paths: Collection[Path]) -> Object:
        """A spec that has the same host names, and takes none of those requests."""

    @abstractmethod
    def _idle_spec(self, spec: Object, host: str) -> Object:
        """A spec that has this one host, and sends no request anywhere."""

    @abstractmethod
    def _spec_refusal(self, tenant: Tenant, original: Object) -> Refusal | None: ...

    def needs(self, copy: Object) -> set[Need]:
        return self.uses(copy["spec"]).needs()

    def refusal(
        self, tenant: Tenant, original: Object, copy: Object | None = None
    ) -> Refusal | None:
        refusal = self._spec_refusal(tenant, original)
        if refusal and refusal.reason == "ClassNotAllowed":  # the annotations depend on the class
            return refusal
        return rules.annotations_refusal(self.keys(tenant, original, copy), original) or refusal

    def omission(
        self, tenant: Tenant, original: Object, copy: Object | None = None
    ) -> Refusal | None:
        return rules.dropped_annotations(self.keys(tenant, original, copy), original)

    def exposes(self, tenant: Tenant, original: Object, copy: Object) -> bool:
        return bool(self.paths(copy)) and self.is_more_open(tenant, original, copy)

    def asked_paths(self, tenant: Tenant, original: Object) -> list[Path]:
        return self.paths(original, tenant.keys.restrictions(annotations_of(original)))

    def served_paths(self, tenant: Tenant, copy: Object) -> list[Path]:
        return self.paths(copy, self.enforced(tenant, copy))

    def without(self, copy: Object, paths: Collection[Path]) -> Object:
        """The copy with those paths out of service; itself, if it has none of them."""
        if not paths or not (present := set(paths).intersection(self.paths(copy))):
            return copy
        trimmed = {**copy, "spec": self._spec_without(copy, present)}
        marks = {**annotations_of(copy), names.WITHHELD: "some" if self.paths(trimmed) else "all"}
        return {**trimmed, "metadata": {**copy["metadata"], "annotations": marks}}

    def claims(self, copy: Object) -> set[str]:
        spec, namespace = copy.get("spec") or {}, namespace_of(copy)
        uses = self.uses(spec)
        return {
            *self.hosts(spec),
            *(claims.joined("service", namespace, *each) for each in uses.services),
            *(claims.joined("secret", namespace, name) for name, _ in uses.certificates),
        }

    def unserved_status(
        self, tenant: Tenant, original: Object, refusal: Refusal | None, copy: Object | None
    ) -> Object | None:
        """The status to give an original that the host does not serve, unless it has it."""
        if rules.serving(copy):
            return None
        # The tenant's own controller may serve that class, so its address is cleared only once.
        elsewhere = refusal is not None and refusal.reason == "ClassNotAllowed"
        if elsewhere and annotations_of(original).get(names.REFUSED) == rules.notice(refusal, copy):
            return None
        return self.status_up(tenant, original, None)

    def is_told(
        self, tenant: Tenant, original: Object, refusal: Refusal | None, copy: Object | None
    ) -> bool:
        """Whether the original shows the present refusal, and no address that nothing serves."""
        has_notice = annotations_of(original).get(names.REFUSED) == rules.notice(refusal, copy)
        return has_notice and not self.unserved_status(tenant, original, refusal, copy)

    def placeholder_for(self, wanted: Object) -> Object:
        """A marked object that serves nothing. It carries a reservation until the copy is due."""
        marks = {
            key: value
            for key, value in annotations_of(wanted).items()
            if key.startswith((names.TENANCY, names.CLUSTER_UID, names.NAMED_CLASS))
        }
        return {
            "metadata": {**wanted["metadata"], "annotations": marks},
            "spec": self._idle_spec(wanted["spec"], rules.placeholder_host(wanted)),
        }

    def _metadata(
        self, tenant: Tenant, original: Object, copy: Object
    ) -> tuple[dict[str, str], dict[str, str]]:
        keys = self.keys(tenant, original, copy)
        return (
            keys.labels_down(labels_of(original), labels_of(copy)),
            keys.annotations_down(annotations_of(original), annotations_of(copy)),
        )


class Backend(Mirror):
    """A kind that is copied only while another copy refers to it. No label of it is copied."""

    def need(self, obj: Object) -> Need:
        return self.kind, obj["metadata"]["name"]

    def is_wanted(
        self, tenant: Tenant, original: Object, copy: Object | None, needed: Callable[[Need], bool]
    ) -> bool:
        need = self.need(original)
        return dns.is_name(need[1]) and needed(need)

    def _metadata(
        self, tenant: Tenant, original: Object, copy: Object
    ) -> tuple[dict[str, str], dict[str, str]]:
        return dict(labels_of(copy)), dict(annotations_of(copy))
