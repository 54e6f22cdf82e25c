"""The `tenants` section of the settings."""

import re
from collections import Counter
from functools import cache
from ipaddress import ip_network
from itertools import combinations, product
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from tasks.runtime.errors import BadInput
from tasks.runtime.settings import FilePath, Interval, Section, Words, not_blank
from tasks.runtime.values.dns import is_label, is_name
from tasks.runtime.values.text import did_you_mean

LONGEST_DEADLINE = 240.0
_ANY_OTHER = "any VirtualCluster"
_network = cache(ip_network)


def _label(text: str) -> str:
    if not is_label(text := text.strip()):
        raise ValueError(
            "it must be able to begin a namespace's name: use up to 63 lower-case letters, "
            "digits and hyphens, and no dot"
        )
    return text


Label = Annotated[str, AfterValidator(_label)]


class Policy(Section):
    """What one tenant may put on the host."""

    never_blank = (
        "classes",
        "class_map",
        "labels",
        "annotations",
        "access_annotations",
        "opaque_domains",
        "opaque_prefixes",
    )

    domains: Words = Field(
        [],
        description="Allowed domains; each covers its subdomains. `{tenant}` stands for the "
        "tenant's name and `{name}` for its VirtualCluster's. By default, none.",
    )
    classes: Words = Field(
        [],
        description="Allowed IngressClasses. With any here or in `class_map`, an Ingress that "
        "names none gets the host's default only if that is among them.",
    )
    default_class: str | None = Field(
        None, description="The host class for an Ingress that names none. By default, the host's."
    )
    class_map: dict[str, str] = Field(
        {}, description="The tenant's names for host classes. Each of those names is allowed."
    )
    endpoint_cidrs: Words = Field(
        [],
        description="Copy the Services that accepted objects refer to, and their endpoints inside "
        "these ranges. By default, none.",
    )
    allow_shared_cidrs: bool = Field(
        False,
        description="Let those ranges overlap another tenant's, if it allows that too. Each can "
        "then send requests to the other's pods.",
    )
    copy_certificates: bool = Field(
        False, description="Copy the TLS Secrets that accepted Ingresses refer to."
    )
    gateways: Words = Field(
        [], description="Copy the HTTPRoutes that name these host Gateways, each `namespace/name`."
    )
    max_objects: int = Field(25_000, ge=0, description="The most copies of each kind.")
    labels: Words = Field(
        ["*"],
        description="Labels to copy; a final `*` matches any ending. GitOps tools' never are.",
    )
    annotations: Words | None = Field(
        None,
        description="Annotations to copy; a final `*` matches any ending. By default, "
        "cert-manager's issuer and a list for the controller that the host's IngressClass names.",
    )
    extra_annotations: Words = Field([], description="Annotations to copy besides those.")
    access_annotations: Words = Field(
        [],
        description="More annotations that restrict access; `*` matches anything. An object that "
        "has one which is not copied is refused.",
    )
    allow_wildcards: bool = Field(False, description="Allow hosts such as `*.acme.example`.")
    allow_hostless_rules: bool = Field(False, description="Allow rules that match every host.")
    allow_default_backend: bool = Field(False, description="Allow `spec.defaultBackend`.")
    allow_resource_backends: bool = Field(False, description="Allow `resource` backends.")
    allow_special_paths: bool = Field(
        False,
        description="Allow paths with whitespace, control characters, quotes, a backslash, `;`, "
        "`#` or braces, which some controllers paste into their configuration.",
    )
    opaque_domains: Words = Field(
        ["kubernetes.io", "k8s.io"],
        description="Keys in these domains stay on their own side, unless `annotations` "
        "spells out the domain.",
    )
    opaque_prefixes: Words = Field([], description="Keys that always stay on their own side.")
    transparent_prefixes: Words = Field([], description="Keys that go from host to tenant.")

    _not_blank = field_validator(*never_blank, mode="before")(not_blank)

    @field_validator("domains")
    @classmethod
    def _plain_domains(cls, given: list[str]) -> list[str]:
        domains = [domain.strip().lower().removesuffix(".") for domain in given]
        for domain in domains:
            if not all(map(is_label, re.sub(r"\{(tenant|name)\}", "x", domain).split("."))):
                raise ValueError(
                    f"{domain!r} is not a domain. Write one like acme.example, in ASCII; "
                    "it covers its subdomains"
                )
        return domains

    @field_validator("endpoint_cidrs")
    @classmethod
    def _networks(cls, given: list[str]) -> list[str]:
        try:
            return [str(ip_network(cidr.strip())) for cidr in given]
        except ValueError as error:
            raise ValueError(f"{error}. Write a range like 10.244.0.0/16") from None

    @field_validator("gateways")
    @classmethod
    def _gateway_names(cls, given: list[str]) -> list[str]:
        for gateway in given:
            namespace, _, name = gateway.partition("/")
            if not (is_label(namespace) and is_name(name)):
                raise ValueError(f"{gateway!r} names no Gateway. Write NAMESPACE/NAME")
        return given

    @model_validator(mode="after")
    def _class_names(self) -> Self:
        for name in (self.default_class, *self.class_map.values()):
            if name is not None and not is_name(name):
                raise ValueError(f"{name!r} cannot be the name of an IngressClass. Correct it")
        return self

    def over(self, defaults: "Policy") -> "Policy":
        """The defaults, with every value that this policy sets."""
        chosen = self.model_fields_set & Policy.model_fields.keys()
        return defaults.model_copy(update={name: getattr(self, name) for name in chosen})


class SecretSource(Section):
    name: str = Field(description="The Secret's name, on the host.")
    namespace: str | None = Field(None, description="By default `home_namespace`.")
    data_key: str | None = Field(
        None,
        alias="key",
        description="By default the only key, else `kubeconfig`, `value` or `config`.",
    )


class ClusterSettings(Policy):
    name: Label = Field(description="The cluster key, which begins its host namespaces' names.")
    kubeconfig: FilePath | None = Field(None, description="A kubeconfig file, which is trusted.")
    secret: SecretSource | None = Field(None, description="A Secret that holds a kubeconfig.")
    context: str | None = Field(None, description="By default the kubeconfig's current context.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.kubeconfig is None) == (self.secret is None):
            raise ValueError("give either `kubeconfig` or `secret`")
        return self


class TenantsSettings(Section):
    key = "tenants"
    shared: ClassVar[Any] = {
        "interval": True,
        "installation": True,
        "virtual_clusters": True,
        "clusters": {"__all__": {"name", "kubeconfig", "secret"}},  # a path or a name, no content
    }

    interval: Interval = Field(60, description="How often each tenant is patrolled.")
    deadline: Interval = Field(
        120, le=LONGEST_DEADLINE, description="How long one tenant's patrol may take."
    )
    timeout: Interval = Field(5, description="How long a tenant may take to answer a request.")
    max_deletions: int = Field(10, ge=0, description="Copies that one tenant's patrol may delete.")
    installation: Label = Field(
        "kubetend", description="Marks this fleet's copies. Fleets that share a host must differ."
    )
    check_backends: bool = Field(
        True, description="Report Services and ports that the host lacks or cannot use."
    )
    check_certificates: bool = Field(
        False,
        description="Also report missing and unusable certificates, for which it lists the host's "
        "Secrets. A tenant's `copy_certificates` implies it.",
    )
    check_endpoints: bool = Field(
        True, description="Ask for the permission to see whether a Service has a ready endpoint."
    )
    check_routes: bool = Field(
        False,
        description="Take no new host name while the host's routes may not be listed. "
        "`gateways` implies it.",
    )
    defaults: Policy = Field(Policy(), description="The policy where a tenant sets none.")
    clusters: list[ClusterSettings] = Field([], description="The tenants, each with its policy.")
    virtual_clusters: bool = Field(False, description="Make each running VirtualCluster a tenant.")
    virtual_cluster_policies: dict[str, Policy] = Field(
        {}, description="Policies for single VirtualClusters, by `namespace/name`."
    )

    @field_validator("clusters")
    @classmethod
    def _distinct_names(cls, clusters: list[ClusterSettings]) -> list[ClusterSettings]:
        for name, count in Counter(cluster.name for cluster in clusters).items():
            if count > 1:
                raise ValueError(f"{name!r} is listed {count} times; give each tenant its own name")
        return clusters

    @model_validator(mode="after")
    def _separate_ranges(self) -> Self:
        policies = [each for each in self.policies().items() if each[1].endpoint_cidrs]
        pairs = [*combinations(policies, 2), *((p, p) for p in policies if p[0] == _ANY_OTHER)]
        for (one, first), (other, second) in pairs:
            if not (first.allow_shared_cidrs and second.allow_shared_cidrs) and any(
                _network(a).overlaps(_network(b))
                for a, b in product(first.endpoint_cidrs, second.endpoint_cidrs)
            ):
                raise ValueError(
                    f"the `endpoint_cidrs` of {one} and of {other} overlap, so each could send "
                    "requests to the other's pods. Give each its own, or set `allow_shared_cidrs`"
                )
        return self

    def policies(self) -> dict[str, Policy]:
        """Every policy that a tenant can have, by whose it is."""
        own: dict[str, Policy] = {cluster.name: cluster for cluster in self.clusters}
        if self.virtual_clusters:
            own |= {**self.virtual_cluster_policies, _ANY_OTHER: Policy()}
        return {name: policy.over(self.defaults) for name, policy in own.items()}

    def policies_of(self, name: str) -> list[Policy]:
        """That of a tenant, or of a VirtualCluster by `namespace/name`. With no name, all."""
        policies = self.policies()
        if not name:
            return [*policies.values()] or [self.defaults]
        if policy := policies.get(name) or ("/" in name and policies.get(_ANY_OTHER)):
            return [policy]
        raise BadInput(
            f"{name!r} is not in `tenants.clusters`. Name one of those, or a VirtualCluster as "
            f"NAMESPACE/NAME. {did_you_mean(name, policies)}".rstrip()
        )

    @property
    def requires_routes(self) -> bool:
        return self.check_routes or any(each.gateways for each in self.policies().values())

    @property
    def idle(self) -> bool:
        return not (self.clusters or self.virtual_clusters)
