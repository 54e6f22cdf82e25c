"""The host's controllers: which one serves a class, and which annotations each is given."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from tasks.runtime.values.objects import Object, annotations_of, name_of

_IS_DEFAULT = "ingressclass.kubernetes.io/is-default-class"
_ANY = "(?s).*"
_BOOLEAN = "true|false"
_WORD = r"[\w-]+"


@dataclass(frozen=True, eq=False)
class Controller:
    # What is copied by default, each with a regular expression for its value. None of them carries
    # configuration text, or names another host or another namespace's object.
    annotations: Mapping[str, str]
    prefix: str = ""  # of its own annotations, if it is known to read no other controller's
    reads_ingresses: bool = True

    def ignores(self, key: str) -> bool:
        """Whether this annotation, which is some controller's, is known to have no effect."""
        if self.prefix:
            return not key.startswith(self.prefix)
        return not self.reads_ingresses and "ingress.kubernetes.io/" in key


def _known(prefix: str, own: Mapping[str, str]) -> Controller:
    return Controller({**_ISSUERS, **{prefix + name: own[name] for name in own}}, prefix)


_ISSUERS = {"cert-manager.io/cluster-issuer": _ANY, "cert-manager.io/issuer": _ANY}
_TRAEFIK = "traefik.ingress.kubernetes.io/"

UNKNOWN = Controller(_ISSUERS)
GATEWAY = Controller(_ISSUERS, reads_ingresses=False)
NGINX = _known(
    "nginx.ingress.kubernetes.io/",
    {
        **dict.fromkeys(
            (
                *("allowlist-source-range", "denylist-source-range", "whitelist-source-range"),
                *("ssl-redirect", "force-ssl-redirect", "limit-connections", "limit-rps"),
                *("proxy-connect-timeout", "proxy-read-timeout", "proxy-send-timeout"),
                *("proxy-body-size", "backend-protocol"),
            ),
            _ANY,
        ),
        **dict.fromkeys(("affinity", "affinity-mode", "session-cookie-name"), _WORD),
        **dict.fromkeys(("session-cookie-expires", "session-cookie-max-age"), _WORD),
    },
)
TRAEFIK = _known(
    _TRAEFIK,
    # Any other entry point may be one that the host keeps to itself.
    {"router.entrypoints": "web(secure)?( *, *web(secure)?)?", "router.tls": _BOOLEAN},
)
# A Service may stand behind any controller. Only traefik reads these, and none restricts access.
SERVICES = Controller(
    {
        f"{_TRAEFIK}service.passhostheader": _BOOLEAN,
        f"{_TRAEFIK}service.serversscheme": "https?|h2c",
        f"{_TRAEFIK}service.sticky.cookie": _BOOLEAN,
        **{
            f"{_TRAEFIK}service.sticky.cookie.{name}": _WORD
            for name in ("name", "secure", "httponly", "samesite", "maxage")
        },
    }
)

_BY_NAME = {"k8s.io/ingress-nginx": NGINX, "traefik.io/ingress-controller": TRAEFIK}


@dataclass(frozen=True)
class HostClasses:
    """The host's IngressClasses."""

    controllers: Mapping[str, str] = field(default_factory=dict)
    default: str | None = None

    @classmethod
    def of(cls, classes: Iterable[Object]) -> "HostClasses":
        """Of several defaults, the API server fills in the newest, and then the first by name."""
        listed = sorted(classes, key=name_of)
        defaults = [each for each in listed if annotations_of(each).get(_IS_DEFAULT) == "true"]
        newest = max(defaults, key=lambda each: each["metadata"]["creationTimestamp"], default=None)
        controllers = {name_of(each): each["spec"].get("controller", "") for each in listed}
        return cls(controllers, name_of(newest) if newest else None)

    def controller(self, name: str | None) -> Controller:
        return _BY_NAME.get(self.controllers.get(name or "", ""), UNKNOWN)
