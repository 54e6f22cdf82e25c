"""The kinds of finding about volumes."""

from tasks.runtime.findings.finding import Codes

CODES = Codes("volumes")

ABSENT = CODES.add("statefulset-absent", "critical", "Deleted for recreation, and not back.")
DELETED_MEANWHILE = CODES.add(
    "deleted-during-recreation", "error", "Gone with its pods, perhaps by its owner's wish."
)
RECREATION_STUCK = CODES.add(
    "recreation-stuck",
    "error",
    "A recreated set cannot be finished.",
    "Remove that cause, and the fleet goes on. Do not delete the StatefulSet meanwhile.",
)
REFUSED = CODES.add("job-refused", "error", "A request cannot be carried out.")
STOPPED = CODES.add("job-stopped", "error", "A job ended before its claims were changed.")
STALLED = CODES.add("job-stalled", "error", "No progress for `volumes.stall_after`.")
INTERRUPTED = CODES.add(
    "job-interrupted", "error", "A request vanished with only some claims changed."
)
DRIVER_ERROR = CODES.add(
    "driver-error",
    "error",
    "The storage driver fails to change a claim.",
    "Remove that cause. If the size was a mistake, ask for less.",
)
NEEDS_DETACH = CODES.add(
    "needs-detach",
    "error",
    "The driver grows only detached disks.",
    "A restart is not enough. Repeat the request with --urgent, scale the workload to 0 until the "
    "disks have grown, then scale it back. Check first that whenScaled is not Delete.",
)
NEEDS_RESTART = CODES.add(
    "needs-restart",
    "warning",
    "A file system may grow only when remounted.",
    "It wants a remount. For a StatefulSet, --allow-restart does that in due time.",
)
UNBOUND = CODES.add(
    "claim-unbound",
    "warning",
    "A claim cannot be changed until it is bound.",
    "It is changed once it is. `kubectl describe pvc` shows what it waits for.",
)
TEMPLATE_LARGER = CODES.add("template-larger", "warning", "A template is larger than its claims.")
DEPENDS_ON_POLICY = CODES.add(
    "depends-on-policy", "warning", "A set's manifest applies only through the git-first policy."
)

CLAIM_REPLACED = CODES.add(
    "claim-replaced",
    "critical",
    "During a move, someone created a claim again on a disk without its data.",
    "Keep deploys from creating it, and delete it with `kubectl delete pvc --wait=false`. What "
    "it holds is then lost, and the move puts the claim back on its own disk.",
)
REPLICA_HELD = CODES.add("replica-held", "error", "A replica is down for a move that is stuck.")
OLD_DISKS_KEPT = CODES.add("old-disks-kept", "warning", "A move's old disks are still paid for.")

AT_LIMIT = CODES.add(
    "at-limit", "critical", "A volume is due to grow but has its `max-size`. An error until urgent."
)
HELD = CODES.add(
    "growth-held",
    "error",
    "A volume is due to grow, but something holds it. What may pass is a warning until urgent.",
    "Remove that cause. It is tried again at the next sample.",
)
FILLING = CODES.add(
    "filling",
    "error",
    "A volume that has not opted in is 95% full. From 80%, or full within a day, a warning.",
)
INODES = CODES.add(
    "out-of-inodes",
    "error",
    "A volume runs out of inodes with space to spare. Under 95%, a warning.",
    "Delete small files. A larger disk does not always bring more inodes.",
)
USAGE_UNKNOWN = CODES.add(
    "usage-unknown",
    "error",
    "Statistics are missing, stale or absurd, so nothing grows. Just after a change, it is info.",
    "Check that its CSI driver reports volume statistics, and its node's kubelet: 1.34.0 and "
    "1.34.1 export none to Prometheus.",
)
GROWTH_REFUSED = CODES.add(
    "growth-refused",
    "error",
    "A volume has opted in but can never grow: for an option, its class, raw block or its manager.",
    "Correct it.",
)

UNUSED = CODES.add(
    "claim-unused",
    "info",
    "No workload uses these claims.",
    "If their data is not needed, delete them with `kubectl delete pvc`.",
)
MOSTLY_EMPTY = CODES.add(
    "mostly-empty",
    "info",
    "A volume is under 10% full, with at least 5Gi to spare on each disk.",
    "To pay for less, shrink it with `kubetend volumes move`.",
)
