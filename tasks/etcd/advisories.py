"""What the etcd project says about its own versions. This moves: update AS_OF with the rows."""

from dataclasses import dataclass

from tasks.etcd.versions import Span, below, between, parse_version
from tasks.runtime.findings.finding import Severity

AS_OF = "2026-07-23"  # the date of the newest source

_CHANGELOGS = "https://github.com/etcd-io/etcd/blob/main/CHANGELOG"
_WEBSITE = "https://github.com/etcd-io/website/blob/main/content/en"

DEFAULT_QUOTA = 2 * 2**30
LARGEST_SUGGESTED_QUOTA = 8 * 2**30
LIMITS_SOURCE = "https://etcd.io/docs/v3.6/dev-guide/limit/"
_DEFRAGMENTATION_FAULT = (below("3.4.38"), between("3.5.0", "3.5.23"), between("3.6.0", "3.6.5"))


def defragments_safely(text: str) -> bool:
    version = parse_version(text)
    return bool(version and not any(version.release in span for span in _DEFRAGMENTATION_FAULT))


@dataclass(frozen=True)
class Advisory:
    id: str
    severity: Severity
    affects: tuple[Span, ...]
    problem: str  # completes "etcd 3.5.1 ..."
    action: str
    source: str
    tls_only: bool = False


ADVISORIES = (
    Advisory(
        "data-inconsistency",
        "critical",
        (between("3.5.0", "3.5.3"),),
        "can lose committed writes on some members when it is killed under load",
        "Take a snapshot, upgrade to the newest 3.5, and compare the members with "
        "`etcdctl endpoint hashkv --cluster`.",
        f"{_CHANGELOGS}/README.md",
    ),
    Advisory(
        "below-production-minimum",
        "warning",
        (below("3.4.22"), between("3.5.0", "3.5.6")),
        "is older than etcd recommends for production (3.4.22 or 3.5.6)",
        "Upgrade to the newest patch release.",
        f"{_CHANGELOGS}/README.md",
    ),
    Advisory(
        "defragmentation-corruption",
        "warning",
        _DEFRAGMENTATION_FAULT,
        "can corrupt data if it is defragmented while it applies a snapshot",
        "Upgrade to 3.4.38, 3.5.23, 3.6.5 or a later patch. Until then, defragment no member "
        "that is catching up.",
        f"{_CHANGELOGS}/CHANGELOG-3.5.md",
    ),
    Advisory(
        "end-of-life",
        "warning",
        (below("3.5.0"),),
        "gets no more fixes: the last such line, 3.4, ended in May 2026",
        "Upgrade to 3.5 or later, one minor version at a time.",
        f"{_WEBSITE}/blog/2026/etcd-370-beta.md",
    ),
    Advisory(
        "tls-handshake-exhaustion",
        "warning",
        (below("3.5.33"), between("3.6.0", "3.6.14"), between("3.7.0", "3.7.1")),
        "lets stalled TLS handshakes hold connections open without limit",
        "Upgrade to 3.5.33, 3.6.14, 3.7.1 or a later patch. Until then, let only the control "
        "plane reach etcd's ports.",
        f"{_WEBSITE}/blog/2026/july-23-patch-release.md",
        tls_only=True,
    ),
    Advisory(
        "upgrade-prerequisite",
        "info",
        (between("3.5.0", "3.5.32"),),
        "is not ready for an upgrade to the next minor release",
        "Bring every member to 3.5.32 or a later patch first.",
        "https://etcd.io/docs/v3.6/upgrades/upgrade_3_6/",
    ),
    Advisory(
        "upgrade-prerequisite",
        "info",
        (between("3.6.0", "3.6.11"),),
        "is not ready for an upgrade to the next minor release",
        "Bring every member to 3.6.11 or a later patch first.",
        "https://etcd.io/docs/v3.7/upgrades/upgrade_3_7/",
    ),
)
