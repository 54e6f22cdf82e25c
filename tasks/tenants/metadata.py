"""Which labels and annotations cross between tenant and host, and in which direction."""

import re
from collections.abc import Mapping
from functools import lru_cache

from tasks.tenants import access
from tasks.tenants.controllers import Controller
from tasks.tenants.names import COPIED_KEYS, LEGACY_CLASS, OURS, TENANCY, TRANSPARENCY
from tasks.tenants.settings import Policy

Keys = Mapping[str, str]

_REMEMBERED_KEYS = 4096
# Tools store their own state in these annotations, so nobody expects them on the host.
_BOOKKEEPING = ("kubectl.kubernetes.io/", "meta.helm.sh/", "cloud.google.com/neg")
# With one of these, a GitOps tool on the host would take the copy for its own, and prune it.
_TRACKING = (
    "app.kubernetes.io/instance",
    "applyset.kubernetes.io/",
    "argocd.argoproj.io/",
    "configmanagement.gke.io/",
    "configsync.gke.io/",
    "helm.toolkit.fluxcd.io/",
    "kapp.k14s.io/",
    "kustomize.toolkit.fluxcd.io/",
    "objectset.rio.cattle.io/",
)


class KeyRules:
    """Ordinary keys go down, transparent keys go up, and opaque keys stay where they are."""

    def __init__(self, policy: Policy, controller: Controller) -> None:
        self._policy = policy
        self._controller = controller
        self._transparent = (TRANSPARENCY, *policy.transparent_prefixes)
        self._never_down = (TENANCY, OURS, *policy.opaque_prefixes, *self._transparent)
        self._opaque_domains = tuple(policy.opaque_domains)
        self._defaults = controller.annotations if policy.annotations is None else {}
        self._patterns = (*(policy.annotations or ()), *policy.extra_annotations)
        self._labels = policy.labels
        # A patrol asks about the same few keys for every Ingress.
        self.is_ordinary = lru_cache(_REMEMBERED_KEYS)(self._is_ordinary)
        self.is_allowed = lru_cache(_REMEMBERED_KEYS)(self._is_allowed)
        self.is_copied_label = lru_cache(_REMEMBERED_KEYS)(self._is_copied_label)
        self.restricts = lru_cache(_REMEMBERED_KEYS)(self._restricts)
        self._is_vital = lru_cache(_REMEMBERED_KEYS)(
            lambda key: self.restricts(key) or access.routes(key) or key in self._defaults
        )

    def restrictions(self, annotations: Keys) -> frozenset[tuple[str, str]]:
        """Those that restrict access, with their values."""
        return frozenset(
            each
            for each in annotations.items()
            if self.restricts(each[0]) and not access.is_off(*each)
        )

    def enforced(self, annotations: Keys) -> frozenset[tuple[str, str]]:
        """Those of a copy's restrictions that the controller obeys, as far as is known."""
        own = self._controller.prefix
        return frozenset(
            (key, value)
            for key, value in self.restrictions(annotations)
            if self.is_allowed(key) or (own and key.startswith(own))
        )

    def forbidden(self, annotations: Keys) -> list[str]:
        """The annotations that can be neither copied nor dropped."""
        return sorted(
            key
            for key, value in annotations.items()
            if self._is_vital(key) and self._is_forbidden(key, value)
        )

    def ordinary_down(self, tenant: Keys, host: Keys) -> dict[str, str]:
        """The host's keys once the tenant's ordinary ones have replaced its own."""
        ordinary = self.is_ordinary
        merged = {key: value for key, value in host.items() if not ordinary(key)}
        merged.update((key, value) for key, value in tenant.items() if ordinary(key))
        return merged

    def labels_down(self, tenant: Keys, host: Keys) -> dict[str, str]:
        """Like `ordinary_down`, through the allow-list."""
        ordinary, copied = self.is_ordinary, self.is_copied_label
        merged = {key: value for key, value in host.items() if not ordinary(key)}
        return merged | {key: value for key, value in tenant.items() if copied(key)}

    def annotations_down(self, tenant: Keys, host: Keys) -> dict[str, str]:
        """Like `ordinary_down`, through the allow-list.

        Keys copied from an opaque domain are listed on the copy. Otherwise they would pass for
        the host's own, and stay, once the allow-list no longer had them.
        """
        ordinary, allowed = self.is_ordinary, self.is_allowed
        stale = (COPIED_KEYS, *host.get(COPIED_KEYS, "").split(","))
        merged = {k: v for k, v in host.items() if not (ordinary(k) or allowed(k) or k in stale)}
        copied = {key: value for key, value in tenant.items() if allowed(key)}
        if from_opaque := [key for key in copied if not ordinary(key)]:
            merged[COPIED_KEYS] = ",".join(sorted(from_opaque))
        return merged | copied

    def dropped(self, annotations: Keys) -> list[str]:
        """The annotations that a tenant may think have an effect, but which are not copied."""
        left = [key for key in annotations if not self.is_allowed(key) and key != LEGACY_CLASS]
        expected = (*self._never_down, *_BOOKKEEPING, *_TRACKING) if left else ()
        return sorted(key for key in left if not key.startswith(expected))

    def up(self, host: Keys, tenant: Keys) -> dict[str, str]:
        """The transparent keys to write to the tenant. None is ever removed."""
        return {
            key: value
            for key, value in host.items()
            if key.startswith(self._transparent) and tenant.get(key) != value
        }

    def _is_ordinary(self, key: str) -> bool:
        domain = key.partition("/")[0]
        return not (key.startswith(self._never_down) or domain.endswith(self._opaque_domains))

    def _restricts(self, key: str) -> bool:
        return access.restricts(key) or access.matches(key, self._policy.access_annotations)

    def _is_forbidden(self, key: str, value: str) -> bool:
        if self.is_allowed(key):
            form = self._defaults.get(key)
            return bool(form and not re.fullmatch(form, value) and not self._is_listed(key))
        return (self.restricts(key) or access.routes(key)) and not access.is_off(key, value)

    def _is_allowed(self, key: str) -> bool:
        if key.startswith((*self._never_down, *_TRACKING)):
            return False
        # The host may redirect all requests to HTTPS itself, which only its operator knows.
        if key.endswith("ssl-redirect") and key in self._policy.extra_annotations:
            return True
        if self._controller.ignores(key) and (access.restricts(key) or access.routes(key)):
            return False
        return key in self._defaults or self._is_listed(key)

    def _is_listed(self, key: str) -> bool:
        return any(
            _matches(pattern, key) and ("/" in pattern or self._is_ordinary(key))
            for pattern in self._patterns
        )

    def _is_copied_label(self, key: str) -> bool:
        listed = any(_matches(pattern, key) for pattern in self._labels)
        return listed and self._is_ordinary(key) and not key.startswith(_TRACKING)


def _matches(pattern: str, key: str) -> bool:
    return key.startswith(pattern[:-1]) if pattern.endswith("*") else key == pattern
