"""The kinds of finding about etcd. A code keeps its name and its severity."""

from functools import partial

from tasks.etcd.advisories import ADVISORIES
from tasks.runtime.findings import Code

_code = partial(Code, "etcd")

NO_LEADER = _code("no-leader", "critical", "A member has lost quorum.")
ALARM = _code("alarm", "critical", "`NOSPACE`, `CORRUPT` or another alarm is raised.")
UNHEALTHY = _code("unhealthy", "critical", "A member reports an error, or fails its health check.")
CLUSTER_ID_MISMATCH = _code(
    "cluster-id-mismatch", "critical", "The endpoints belong to different clusters."
)
NEAR_QUOTA = _code(
    "near-quota",
    "critical",
    "The database fills 95% of its quota; from 80% it is a warning. An unknown quota counts as "
    "2 GiB, and only warns.",
)
UNREACHABLE = _code("unreachable", "error", "None of a cluster's endpoints answers the fleet.")
DIVERGED = _code("diverged", "critical", "Members hold different data at one revision.")
MEMBER_DOWN = _code(
    "member-down", "error", "A voter is down. While another may still be lost, it is a warning."
)
REQUESTS_FAILING = _code(
    "requests-failing",
    "error",
    "Over 1% of an API server's requests to etcd fail. If they are only slow, it is a warning.",
)
MAINTENANCE_STOPPED = _code(
    "maintenance-stopped", "error", "The fleet's last maintenance, within a day, did not finish."
)
CERTIFICATE_EXPIRING = _code(
    "certificate-expiring", "warning", "A server or client certificate expires within 30 days."
)
LEARNER_NOT_STARTED = _code("learner-not-started", "warning", "A learner was added and never ran.")
LEARNER_NOT_PROMOTED = _code("learner-not-promoted", "warning", "A learner still has no vote.")
LAGGING = _code("member-lagging", "warning", "A voter is over 1,000 log entries behind.")
LEADER_FLAPPING = _code("leader-flapping", "warning", "There are over three elections an hour.")
FRAGMENTED = _code(
    "fragmented",
    "warning",
    "Half of a database is unused, and that is 100 MiB or the file fills half of its quota.",
)
QUOTA_AHEAD = _code(
    "quota-ahead", "warning", "At its present growth, a database reaches its quota within a day."
)
NOT_COMPARED = _code("hashes-not-compared", "info", "The members' data could not be compared.")
FEATURE_UNSUPPORTED = _code(
    "feature-unsupported", "warning", "The version lacks a feature that API servers use."
)
UNREADABLE_VERSION = _code("unreadable-version", "warning", "API servers cannot parse the version.")
MIXED_VERSIONS = _code("mixed-versions", "warning", "The members' versions differ.")
NO_ANSWER = _code("no-answer", "warning", "An endpoint is silent, or is not etcd.")
NOT_CHECKED = _code(
    "not-checked",
    "warning",
    "There is no result, or it is older than three intervals and a minute at least.",
)
LOGIN_FAILED = _code("login-failed", "warning", "The user cannot log in.")
STATUS_UNAVAILABLE = _code(
    "status-unavailable", "info", "The version is known, but the status is refused."
)
UNCHECKED_MEMBER = _code("unchecked-member", "info", "A member is not among the endpoints.")
QUOTA_TOO_LARGE = _code(
    "quota-too-large", "info", "The quota is above the 8 GiB that etcd suggests."
)
RESTART_API_SERVERS = _code(
    "restart-api-servers", "info", "An endpoint gained a feature in the last seven days."
)

CODES = (
    *(value for value in list(globals().values()) if isinstance(value, Code)),
    *(advisory.code for advisory in ADVISORIES),
)

# These are about versions and dates. The others decide a cluster's health.
ADVICE = {
    code.name
    for code in (
        *(FEATURE_UNSUPPORTED, UNREADABLE_VERSION, CERTIFICATE_EXPIRING),
        *(advisory.code for advisory in ADVISORIES),
    )
}
