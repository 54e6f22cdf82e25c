"""The `tenants` section of the settings."""

import re
from collections import Counter
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from tasks.runtime.dns import is_label
from tasks.runtime.settings import FilePath, Interval, Section, Words

LONGEST_DEADLINE = 240.0

# None of these carries configuration text, or names another host or another namespace's object.
SAFE_ANNOTATIONS = [
    "cert-manager.io/cluster-issuer",
    "cert-manager.io/issuer",
    "nginx.ingress.kubernetes.io/allowlist-source-range",
    "nginx.ingress.kubernetes.io/backend-protocol",
    "nginx.ingress.kubernetes.io/denylist-source-range",
    "nginx.ingress.kubernetes.io/force-ssl-redirect",
    "nginx.ingress.kubernetes.io/limit-connections",
    "nginx.ingress.kubernetes.io/limit-rps",
    "nginx.ingress.kubernetes.io/proxy-body-size",
    "nginx.ingress.kubernetes.io/proxy-connect-timeout",
    "nginx.ingress.kubernetes.io/proxy-read-timeout",
    "nginx.ingress.kubernetes.io/proxy-send-timeout",
    "nginx.ingress.kubernetes.io/ssl-redirect",
    "nginx.ingress.kubernetes.io/whitelist-source-range",
]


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

    domains: Words = Field(
        [],
        description="Allowed domains; each covers its subdomains. `{tenant}` stands for the "
        "tenant's name and `{name}` for its VirtualCluster's. By default, none.",
    )
    classes: Words = Field(
        [], description="Allowed IngressClasses. An Ingress that names none is always allowed."
    )
    annotations: Words = Field(
        SAFE_ANNOTATIONS,
        description="Annotations to copy; a final `*` matches any ending. By default, "
        "cert-manager's issuer and ingress-nginx's redirects, limits, timeouts and source ranges.",
    )
    extra_annotations: Words = Field([], description="Annotations to copy besides those.")
    allow_wildcards: bool = Field(False, description="Allow hosts such as `*.acme.example`.")
    allow_hostless_rules: bool = Field(False, description="Allow rules that match every host.")
    allow_default_backend: bool = Field(False, description="Allow `spec.defaultBackend`.")
    opaque_domains: Words = Field(
        ["kubernetes.io", "k8s.io"],
        description="Keys in these domains stay on their own side, unless `annotations` "
        "spells out the domain.",
    )
    opaque_prefixes: Words = Field([], description="Keys that always stay on their own side.")
    transparent_prefixes: Words = Field([], description="Keys that go from host to tenant.")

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
        True, description="Report Services and TLS Secrets that the host lacks. Lists Secrets."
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

    @property
    def idle(self) -> bool:
        return not (self.clusters or self.virtual_clusters)
