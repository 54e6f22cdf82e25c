"""An Ingress's annotations: each is modelled, changes no answer, or is named as not checked."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from tasks.gateway.compare.answers import CLIENT_CERTIFICATE, LOGIN, RATE_LIMIT, SOURCE_RANGE

NGINX = "nginx.ingress.kubernetes.io/"
CLASS = "kubernetes.io/ingress.class"

# Tools' records, certificates and DNS. No Ingress controller routes by them.
_BOOKKEEPING = re.compile(
    r"kubernetes\.io/(ingress\.class|tls-acme|description|change-cause)$|([^/]*\.)?("
    r"(kubectl|app|config|external-dns\.alpha)\.kubernetes\.io|cert-manager\.io|helm\.sh|"
    r"argoproj\.io|fluxcd\.io|cattle\.io|kapp\.k14s\.io|prometheus\.io|gethomepage\.dev|"
    r"hajimari\.io|kubetend\.io)/"
)
# Buffers, logs, traces and the choice among one Service's pods; and the details of a protection,
# which is compared only by its presence.
_HARMLESS = re.compile(
    r"client-body-buffer-size|proxy-(buffer-size|buffering|buffers-number|busy-buffers-size|"
    r"max-temp-file-size|request-buffering)|enable-(access-log|rewrite-log|opentelemetry|"
    r"opentracing)|open(telemetry|tracing)-.*|load-balance|service-upstream|http2-push-preload|"
    r"auth-(realm|secret|secret-type|cache-.*|keepalive.*|method|signin.*|tls-verify-depth)|"
    r"limit-(burst-multiplier|allowlist|whitelist)"
)
# What other controllers' annotations, and nginx's snippets, say when they steer a request.
_STEERING_NAME = re.compile(r"middleware|plugin|rewrite|redirect|strip|snippet|regex|actions\.")
_STEERING_SNIPPET = re.compile(r"\b(rewrite|return|location|proxy_pass|try_files|\w+_by_lua\w*)\b")
# The values that the controller's validation admits, less those with nginx's variables.
_TARGET = re.compile(r"([-.~\w/:]|\$[1-9])+", re.ASCII)
_ROOT = re.compile(r"/[-.~\w/:]*", re.ASCII)
_URL = re.compile(r"https?://[-.~\w/:,?&=]+", re.ASCII)
_NAMES = re.compile(r"[-.\w, ]+", re.ASCII)
_HOST = re.compile(r"[-.\w:]+", re.ASCII)
_NUMBER = re.compile(r"\d{1,9}", re.ASCII)
_TRUE = ("1", "t", "T", "true", "True", "TRUE")
_BOOLEAN = re.compile("|".join((*_TRUE, "0|f|F|false|False|FALSE")))


@dataclass(frozen=True, slots=True)
class Canary:
    weight: int
    total: int
    header: str  # in lower case
    value: str
    pattern: str
    cookie: str


@dataclass(slots=True)
class Options:
    rewrite_target: str = ""
    use_regex: bool = False
    ssl_redirect: bool = True
    force_ssl_redirect: bool = False
    preserve_trailing_slash: bool = False
    app_root: str = ""
    redirect: tuple[int, str] | None = None
    from_to_www: bool = False
    aliases: tuple[str, ...] = ()
    upstream_vhost: str = ""
    backend_tls: bool = False
    passthrough: bool = False
    protection: tuple[str, ...] = ()
    canary: Canary | None = None
    unchecked: list[str] = field(default_factory=list)  # names
    doubt: str = ""  # one of those, which may rewrite or redirect


def foreign(annotations: Mapping[str, str]) -> Options:
    """For another controller than ingress-nginx."""
    names = [name for name in annotations if not _BOOKKEEPING.match(name)]
    return Options(unchecked=names, doubt=next(filter(_STEERING_NAME.search, names), ""))


def of_nginx(annotations: Mapping[str, str]) -> Options:
    own = {k[len(NGINX) :]: v.strip() for k, v in annotations.items() if k.startswith(NGINX)}
    others = [k for k in annotations if not (k.startswith(NGINX) or _BOOKKEEPING.match(k))]
    options = Options(unchecked=others)
    if own:
        _Parser(own, options).parse()
    return options


class _Parser:
    """Takes each annotation that it understands. What is left over is not checked."""

    def __init__(self, left: dict[str, str], options: Options) -> None:
        self._left = left
        self._options = options

    def parse(self) -> None:
        options, left = self._options, self._left
        options.rewrite_target = self._take("rewrite-target", _TARGET)
        options.use_regex = self._flag("use-regex")
        options.ssl_redirect = self._flag("ssl-redirect", default=True)
        options.force_ssl_redirect = self._flag("force-ssl-redirect")
        options.preserve_trailing_slash = self._flag("preserve-trailing-slash")
        options.app_root = self._take("app-root", _ROOT)
        permanent = self._redirect("permanent-redirect", 301, 308)
        options.redirect = self._redirect("temporal-redirect", 302, 307) or permanent
        options.from_to_www = self._flag("from-to-www-redirect")
        options.aliases = tuple(self._take("server-alias", _NAMES).replace(",", " ").split())
        options.upstream_vhost = self._take("upstream-vhost", _HOST)
        options.passthrough = self._flag("ssl-passthrough")
        protocol = left.get("backend-protocol", "HTTP").upper()
        options.backend_tls = protocol in ("HTTPS", "GRPCS")
        if protocol in ("HTTP", "HTTPS"):
            left.pop("backend-protocol", None)
        options.protection = self._protection()
        options.canary = self._canary()
        for name, value in left.items():
            if not _HARMLESS.fullmatch(name):
                options.unchecked.append(NGINX + name)
            if name.endswith("-snippet") and _STEERING_SNIPPET.search(value):
                options.doubt = NGINX + name

    def _take(self, name: str, form: re.Pattern[str]) -> str:
        """Releases differ in what they make of a value that fails validation."""
        if (value := self._left.get(name, "")) and not form.fullmatch(value):
            self._options.doubt = NGINX + name
            return ""
        return self._left.pop(name, "")

    def _flag(self, name: str, *, default: bool = False) -> bool:
        return value in _TRUE if (value := self._take(name, _BOOLEAN)) else default

    def _number(self, name: str) -> int:
        return int(self._take(name, _NUMBER) or 0)

    def _redirect(self, name: str, usual: int, highest: int) -> tuple[int, str] | None:
        url, code = self._take(name, _URL), self._number(f"{name}-code")
        return (code if 300 <= code <= highest else usual, url) if url else None

    def _protection(self) -> tuple[str, ...]:
        left = self._left
        older = left.pop("whitelist-source-range", "")
        allowed = {
            each.strip() for each in (left.pop("allowlist-source-range", "") or older).split(",")
        }
        # With `optional`, the backend decides, by headers that are not compared.
        verifies = left.get("auth-tls-verify-client") not in ("off", "optional", "optional_no_ca")
        if verifies:
            left.pop("auth-tls-verify-client", None)
        limits = [left.pop(f"limit-{name}", "0") for name in ("rps", "rpm", "connections")]
        present = {
            LOGIN: any([left.pop("auth-url", ""), left.pop("auth-type", "")]),
            SOURCE_RANGE: left.pop("denylist-source-range", "")
            or (any(allowed) and "0.0.0.0/0" not in allowed),
            CLIENT_CERTIFICATE: verifies and left.pop("auth-tls-secret", ""),
            RATE_LIMIT: any(each not in ("", "0") for each in limits),
        }
        return tuple(name for name, is_there in present.items() if is_there)

    def _canary(self) -> Canary | None:
        if not self._flag("canary"):
            return None
        weight, total = self._number("canary-weight"), max(self._number("canary-weight-total"), 100)
        header, value, pattern, cookie = (
            self._left.pop(f"canary-by-{name}", "")
            for name in ("header", "header-value", "header-pattern", "cookie")
        )
        return Canary(min(weight, total), total, header.lower(), value, pattern, cookie)
