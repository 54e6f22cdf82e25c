"""What a check can find."""

from functools import partial

from tasks.runtime.findings import Code

_code = partial(Code, "gateway")

INVALID = _code("invalid", "error", "The API server would reject the manifest.")
UNKNOWN_FIELD = _code("unknown-field", "warning", "A manifest has a field that the API lacks.")
DUPLICATE = _code("duplicate", "warning", "The files define one object twice.")
NO_CLASS = _code("no-class", "error", "A Gateway's class does not exist.")
NO_PARENT = _code("no-parent", "error", "A parent does not exist, so no controller will report.")
NOT_ACCEPTED = _code("not-accepted", "error", "An object, a listener or a parent is rejected.")
UNRESOLVED = _code("unresolved", "error", "A reference is missing, forbidden or unusable.")
NOT_SERVED = _code("not-served", "error", "A route is attached only to listeners that are broken.")
RULE_DROPPED = _code("rule-dropped", "error", "A route's rule is invalid, and is left out.")
NO_BACKEND = _code("no-backend", "warning", "A rule neither forwards nor redirects.")
HOSTNAME_DROPPED = _code("hostname-dropped", "warning", "No listener serves a route's hostname.")
SHADOWED = _code("shadowed", "error", "A rule can never match. An error if a change causes it.")
CERTIFICATE_EXPIRY = _code(
    "certificate-expiry", "error", "A certificate has expired, is not valid yet, or expires soon."
)
CERTIFICATE_NAMES = _code("certificate-names", "warning", "A certificate is for other names.")
OVERLAPPING_TLS = _code("overlapping-tls", "info", "TLS listeners on one port share hostnames.")
STATUS_ABSENT = _code("status-absent", "warning", "The controller has reported nothing.")
STATUS_STALE = _code("status-stale", "warning", "The controller's status is about an older spec.")
STATUS_DIFFERS = _code("status-differs", "warning", "The controller's verdict is not ours.")
TAKEOVER = _code("takeover", "warning", "A change would take requests from another route.")
TRAFFIC_LOST = _code("traffic-lost", "error", "A change would leave a route's requests unserved.")
NOT_CHECKED = _code("not-checked", "warning", "Something could not be looked at.")

CODES = tuple(each for each in tuple(globals().values()) if isinstance(each, Code))
