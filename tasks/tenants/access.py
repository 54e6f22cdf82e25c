"""Annotations that cannot be dropped: they restrict access, or change which requests go where.

The setting `access_annotations` adds more of the first kind.
"""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache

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
    *("limit-rp", "limit-conn", "limit-req", "rate-limit"),
    *("ssl-redirect", "redirect-to-https", "http-to-https", "force-https"),
)
_ROUTING_WORDS = (
    *("rewrite", "redirect", "app-root", "backend-path-prefix", "upstream-vhost"),
    *("regex", "pathmatcher", "path-type", "rulesyntax", "rule-type", "priority", "group.order"),
    *("canary", "blue-green", "mirror", "actions.", "route-acl", "mergeable", "destination"),
    *("server-alias", "hostname-extension", "default-backend", "custom-http-errors"),
    *("affinity", "sticky", "cookie-persistence", "hash-by"),
    *("match-header", "match-query", "match-method"),
)
# These have one of those words, but change only a log or a response's header.
_NOT_ROUTING = ("enable-rewrite-log", "proxy-redirect*")

_OTHERS = (
    "alb.ingress.kubernetes.io/conditions.*",
    "alb.ingress.kubernetes.io/scheme",
    "appgw.ingress.kubernetes.io/appgw-ssl-profile",
    "appgw.ingress.kubernetes.io/use-private-ip*",
    "traefik.ingress.kubernetes.io/router.entrypoints",
    "traefik.ingress.kubernetes.io/router.tls",
    "kubernetes.io/ingress.allow-http",
    "networking.gke.io/v1beta1.FrontendConfig",
    "*cloud.google.com/backend-config",
    "konghq.com/headers.*",
    "konghq.com/methods",
    "konghq.com/plugins",
    "konghq.com/snis",
    "konghq.com/protocols",
    "plugins.konghq.com",
    "ingress.pomerium.io/*",
    "k8s.ngrok.com/modules",
    "k8s.ngrok.com/traffic-policy",
    "zalando.org/skipper-filter",
    "zalando.org/skipper-predicate",
)
_OTHERS_ROUTING = (
    *(f"konghq.com/{name}" for name in ("strip-path", "path", "path-handling", "rewrite")),
    *(f"konghq.com/{name}" for name in ("host-aliases", "host-header", "regex-*")),
    "zalando.org/backend-weights",
    "zalando.org/skipper-routes",
    "zalando.org/skipper-ingress-redirect",
)
# With the value "false", these ask for nothing.
_SWITCHES = (
    *("*ssl-redirect", "*-https", "enable-*", "ssl-passthrough", "router.tls"),
    *("use-regex", "canary", "from-to-www-redirect", "strip-path", "service.sticky.cookie"),
)
_EVERYONE = {"0.0.0.0/0", "::/0"}


def restricts(key: str) -> bool:
    return _has_word(key, _WORDS) or matches(key, _OTHERS)


def routes(key: str) -> bool:
    by_word = _has_word(key, _ROUTING_WORDS) and not matches(_name(key), _NOT_ROUTING)
    return by_word or matches(key, _OTHERS_ROUTING)


def is_off(key: str, value: str) -> bool:
    """Whether the value asks for nothing. cert-manager's solvers allow every address by name."""
    if _name(key) in ("whitelist-source-range", "allowlist-source-range"):
        return {each.strip() for each in value.split(",")} >= _EVERYONE
    return value == "false" and matches(_name(key), _SWITCHES)


@lru_cache(4096)
def reorders(key: str) -> bool:
    """Whether a longer path may no longer be what wins, or a path may be a pattern."""
    return _has_word(key, ("regex", "pathmatcher", "path-type", "priority", "group.order"))


def matches(key: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(key, pattern) for pattern in patterns)


def _has_word(key: str, words: Iterable[str]) -> bool:
    domain = key.lower().partition("/")[0]
    return matches(domain, _DOMAINS) and matches(_name(key), (f"*{word}*" for word in words))


def _name(key: str) -> str:
    return key.lower().partition("/")[2]
