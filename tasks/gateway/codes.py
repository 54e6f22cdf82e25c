"""What the gateway system can find."""

from tasks.runtime.findings.finding import Codes

CODES = Codes("gateway")
_add = CODES.add

# Of published statuses. An object's state is its code.
NO_SNAPSHOT = _add(
    "no-snapshot", "error", "A controller has published nothing, or Redis has lost its statuses."
)
REFUSED = _add(
    "refused",
    "error",
    "A list is full, the class is another's, or the server rejects the status.",
    "Remove the cause and publish again; `kubetend gateway publish --dry-run` shows what is left.",
)
STALE = _add(
    "stale",
    "warning",
    "The status was published for another UID or generation.",
    "Check that the controller is running, and have it publish this object again.",
)
UNCONFIRMED = _add(
    "unconfirmed",
    "error",
    "A status differs from one stored before Redis restarted.",
    "Have the controller publish again. Its present revision will do.",
)
CONTESTED = _add(
    "contested",
    "warning",
    "Another writer keeps overwriting the status.",
    "Find the other writer in the object's metadata.managedFields, and stop it.",
)
OUT_OF_SYNC = _add("out-of-sync", "warning", "In `gateway status`: objects are pending or missing.")
NOT_PRUNING = _add("not-pruning", "warning", "Redis restarted after the last complete document.")
NO_ADDRESS = _add("no-address", "warning", "The Service that a Gateway follows has no address.")

# Of a check.
INVALID = _add("invalid", "error", "The API server would reject the manifest.")
UNKNOWN_FIELD = _add("unknown-field", "warning", "A manifest has a field that the API lacks.")
DUPLICATE = _add("duplicate", "warning", "The files define one object twice.")
NO_CLASS = _add("no-class", "error", "A Gateway's class does not exist.")
NO_PARENT = _add("no-parent", "error", "A parent does not exist, so no controller will report.")
NOT_ACCEPTED = _add("not-accepted", "error", "An object, a listener or a parent is rejected.")
UNRESOLVED = _add("unresolved", "error", "A reference is missing, forbidden or unusable.")
NOT_SERVED = _add("not-served", "error", "A route is attached only to listeners that are broken.")
RULE_DROPPED = _add("rule-dropped", "error", "A route's rule is invalid, and is left out.")
NO_BACKEND = _add("no-backend", "warning", "A rule neither forwards nor redirects.")
HOSTNAME_DROPPED = _add("hostname-dropped", "warning", "No listener serves a route's hostname.")
SHADOWED = _add("shadowed", "error", "A rule can never match. An error if a change causes it.")
CERTIFICATE_EXPIRY = _add(
    "certificate-expiry", "error", "A certificate has expired, is not valid yet, or expires soon."
)
CERTIFICATE_NAMES = _add("certificate-names", "warning", "A certificate is for other names.")
OVERLAPPING_TLS = _add("overlapping-tls", "info", "TLS listeners on one port share hostnames.")
STATUS_ABSENT = _add(
    "status-absent",
    "warning",
    "The controller has reported nothing.",
    "Check that the controller runs, and watches this namespace and kind.",
)
STATUS_STALE = _add(
    "status-stale",
    "warning",
    "The controller's status is about an older spec.",
    "If it stays so, read the controller's log.",
)
STATUS_DIFFERS = _add(
    "status-differs",
    "warning",
    "The controller's verdict is not ours.",
    "The controller decides what is served: read its message and its log.",
)
TAKEOVER = _add(
    "takeover", "warning", "A change would take requests from another route, or from an Ingress."
)
TRAFFIC_LOST = _add("traffic-lost", "error", "A change would leave a route's requests unserved.")
NOT_CHECKED = _add(
    "not-checked", "warning", "A right is missing, so `gateway check` skipped a kind."
)
REJECTED = _add(
    "controller-rejected",
    "error",
    "The controller says that it does not serve a Gateway, a listener or a route.",
    "The controller decides what is served: correct what it names, or read its log.",
)
BAD_REGEX = _add("bad-regex", "error", "No dialect compiles a match. A warning if only PCRE does.")
REDIRECT_LOOP = _add(
    "redirect-loop",
    "error",
    "A redirect leads back to itself.",
    "Attach the rule only to the listener that it leads away from, or narrow its matches.",
)

# Of a comparison of Ingresses with routes. Less its ending, a code is a difference's `what`.
PROTECTION = _add(
    "protection-differs",
    "critical",
    "A login, source range or client certificate is lost. An error for a rate limit, or a new one.",
)
SERVED = _add("served-differs", "error", "Only the Ingresses serve a request, or only the routes.")
BACKEND = _add("backend-differs", "error", "A route has another backend or share than the Ingress.")
PATH = _add("path-differs", "error", "The backend sees another path than through the Ingress.")
REDIRECT = _add(
    "redirect-differs", "error", "An Ingress's redirect is lost or changed, or one is new."
)
