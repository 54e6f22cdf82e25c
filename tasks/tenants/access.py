"""Annotations that restrict who may reach a site. Dropping one would open the site.

The setting `access_annotations` adds more.
"""

from collections.abc import Iterable
from fnmatch import fnmatchcase

# In these domains the words count anywhere in a name, as controllers keep adding variants.
_DOMAINS = (
    "*ingress.kubernetes.io",  # ingress-nginx, traefik, AWS, Azure, HAProxy Ingress, and others
    "*nginx.org",
    "*nginx.com",
    "haproxy.org",
    "haproxy-ingress.github.io",
    "haproxy.router.openshift.io",
    "k8s.apisix.apache.org",
    "higress.io",
    "ingress.cilium.io",
    "ingress.citrix.com",
)
_WORDS = (
    *("auth", "jwt", "oidc", "satisfy", "csrf"),
    *("middleware", "plugin", "policies", "snippet", "config-backend", "config-frontend"),
    *("source-range", "cidr", "security-group", "prefix-list"),
    *(f"{kind}*list" for kind in ("white", "allow", "black", "block", "deny")),
    *("limit-except", "allow-methods", "block-methods"),
    *("client-ca", "client-cert", "verify-client", "tls.options", "ssl-passthrough"),
    *("waf", "modsecurity", "owasp", "app-protect"),
)

_OTHERS = (
    "alb.ingress.kubernetes.io/conditions.*",
    "alb.ingress.kubernetes.io/scheme",
    "appgw.ingress.kubernetes.io/appgw-ssl-profile",
    "appgw.ingress.kubernetes.io/use-private-ip*",
    "traefik.ingress.kubernetes.io/router.entrypoints",
    "kubernetes.io/ingress.allow-http",
    "*cloud.google.com/backend-config",
    "konghq.com/plugins",
    "konghq.com/protocols",
    "plugins.konghq.com",
    "ingress.pomerium.io/*",
    "k8s.ngrok.com/modules",
    "k8s.ngrok.com/traffic-policy",
    "zalando.org/skipper-filter",
    "zalando.org/skipper-predicate",
)


def restricts(key: str, more: Iterable[str]) -> bool:
    domain, _, name = key.lower().partition("/")
    known = any(fnmatchcase(domain, pattern) for pattern in _DOMAINS)
    if known and any(fnmatchcase(name, f"*{word}*") for word in _WORDS):
        return True
    return any(fnmatchcase(key, pattern) for pattern in (*_OTHERS, *more))
