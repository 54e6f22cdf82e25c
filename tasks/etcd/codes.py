"""The kinds of finding about etcd. A code keeps its name and its severity."""

from tasks.etcd.advisories import ADVISORIES
from tasks.runtime.findings.finding import Codes

CODES = Codes("etcd")

NO_LEADER = CODES.add("no-leader", "critical", "A member has lost quorum.")
ALARM = CODES.add("alarm", "critical", "`NOSPACE`, `CORRUPT` or another alarm is raised.")
UNHEALTHY = CODES.add(
    "unhealthy", "critical", "A member reports an error, or fails its health check."
)
CLUSTER_ID_MISMATCH = CODES.add(
    "cluster-id-mismatch", "critical", "The endpoints belong to different clusters."
)
NEAR_QUOTA = CODES.add(
    "near-quota",
    "critical",
    "The database fills 95% of its quota; from 80% it is a warning. An unknown quota counts as "
    "2 GiB, and only warns.",
)
UNREACHABLE = CODES.add("unreachable", "critical", "No member answers a consistent read.")
DIVERGED = CODES.add(
    "diverged", "critical", "Members differ in their revision at one index, or in their data."
)
MEMBER_DOWN = CODES.add(
    "member-down",
    "error",
    "A voter is down, or too busy for a consistent read. While another may still be lost, it is a "
    "warning.",
)
REQUESTS_FAILING = CODES.add(
    "requests-failing",
    "error",
    "Over 1% of an API server's requests to etcd fail. If they are only slow, it is a warning.",
)
MAINTENANCE_STOPPED = CODES.add(
    "maintenance-stopped", "error", "The fleet's last maintenance, within a day, did not finish."
)
CERTIFICATE_EXPIRING = CODES.add(
    "certificate-expiring", "warning", "A server or client certificate expires within 30 days."
)
LEARNER_NOT_STARTED = CODES.add(
    "learner-not-started", "warning", "A learner was added and never ran."
)
LEARNER_NOT_PROMOTED = CODES.add("learner-not-promoted", "warning", "A learner still has no vote.")
LAGGING = CODES.add("member-lagging", "warning", "A voter is over 1,000 log entries behind.")
LEADER_FLAPPING = CODES.add(
    "leader-flapping",
    "warning",
    "There were over three elections in the last hour, or two during a check.",
)
SLOW_DISK = CODES.add(
    "slow-disk",
    "warning",
    "Lately, over 1% of a member's fsyncs took 32 ms or of its commits 128 ms, or one fsync 1 s.",
)
SLOW_APPLIES = CODES.add(
    "slow-applies", "warning", "Lately, a member had over 5 slow requests for 100 log entries."
)
SLOW_PEER = CODES.add("slow-peer", "warning", "Lately, round trips to a peer took over 100 ms.")
LATENCY_NOT_CHECKED = CODES.add("latency-not-checked", "info", "A member's port shows no metrics.")
FRAGMENTED = CODES.add(
    "fragmented",
    "warning",
    "Half of a database is unused, and that is 100 MiB or the file fills half of its quota.",
)
QUOTA_AHEAD = CODES.add(
    "quota-ahead", "warning", "At its present growth, a database reaches its quota within a day."
)
NOT_COMPARED = CODES.add("hashes-not-compared", "info", "The members' data could not be compared.")
FEATURE_UNSUPPORTED = CODES.add(
    "feature-unsupported", "warning", "The version lacks a feature that API servers use."
)
UNREADABLE_VERSION = CODES.add(
    "unreadable-version", "warning", "API servers cannot parse the version."
)
MIXED_VERSIONS = CODES.add("mixed-versions", "warning", "The members' versions differ.")
NO_ANSWER = CODES.add("no-answer", "warning", "An endpoint is silent, or is not etcd.")
NOT_CHECKED = CODES.add(
    "not-checked",
    "warning",
    "There is no result, or it is older than three intervals and a minute at least.",
)
LOGIN_FAILED = CODES.add("login-failed", "warning", "The user cannot log in.")
STATUS_UNAVAILABLE = CODES.add(
    "status-unavailable", "info", "The version is known, but the status is refused."
)
UNCHECKED_MEMBER = CODES.add(
    "unchecked-member", "info", "A voter is not among the endpoints, or cannot be asked."
)
QUOTA_TOO_LARGE = CODES.add(
    "quota-too-large", "info", "The quota is above the 8 GiB that etcd suggests."
)
RESTART_API_SERVERS = CODES.add(
    "restart-api-servers", "info", "An endpoint gained a feature in the last seven days."
)

_ADVISED = [
    CODES.add(row.id, row.severity, f"The member's version {row.problem}.") for row in ADVISORIES
]

OF_SPACE = {ALARM.name, NEAR_QUOTA.name, QUOTA_AHEAD.name}

# These are about versions and dates. The others decide a cluster's health.
ADVICE = {
    code.name for code in (FEATURE_UNSUPPORTED, UNREADABLE_VERSION, CERTIFICATE_EXPIRING, *_ADVISED)
}
