"""Every way in which kube-proxy's choice of endpoints differs between versions."""

import re
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache
from itertools import accumulate
from typing import Any, Literal

Mode = Literal["iptables", "nftables", "ipvs"]


class HintGate(Enum):
    """What a Service must say before kube-proxy reads its zone hints."""

    LEGACY_AUTO = auto()  # topology-aware-hints is Auto or auto
    ANY_MODE = auto()  # either annotation has a value other than Disabled
    OPEN = auto()  # nothing


@dataclass(frozen=True, eq=False)
class Profile:
    """How kube-proxy behaves from version 1.`since` on, with its default feature gates."""

    since: int
    draining_fallback: bool = False
    hint_gate: HintGate = HintGate.LEGACY_AUTO
    local_external_ips: bool = False  # externalTrafficPolicy covers a ClusterIP's externalIPs
    ip_mode: bool = False  # a load balancer address in Proxy mode gets no rules
    node_hints: bool = False
    live_duplicate_wins: bool = False  # rather than the local one
    split_labels: bool = False  # service-proxy-name hides only Services, and headless only slices
    ipvs: bool = False


_CHANGES: tuple[dict[str, Any], ...] = (
    {"since": 26, "draining_fallback": True},
    {"since": 27, "hint_gate": HintGate.ANY_MODE},
    {"since": 29, "local_external_ips": True},
    {"since": 30, "ip_mode": True},
    {"since": 31, "hint_gate": HintGate.OPEN},
    {"since": 34, "node_hints": True},
    {"since": 36, "live_duplicate_wins": True, "split_labels": True},
    {"since": 37},  # chooses endpoints as 1.36 does
)
PROFILES = tuple(accumulate(_CHANGES, lambda last, new: replace(last, **new), initial=Profile(25)))
OLDEST, NEWEST = PROFILES[0], PROFILES[-1]

# Compared with a real kube-proxy of that version. The others follow upstream's source.
RECORDED = frozenset({25, 29, 30, 31, 32, 33, 34})

_VERSION = re.compile(r"v?1\.(\d{1,3})(?:[.+-].*)?")


def minor_of(version: str) -> int | None:
    """34 for `1.34` or `v1.34.2-eks-4f2d`; None for anything that is no Kubernetes version."""
    match = _VERSION.fullmatch(version.strip())
    return int(match[1]) if match else None


def parse_version(version: str) -> int:
    if (minor := minor_of(version)) is None:
        raise ValueError(f"{version!r} is not a kube-proxy version; write one like 1.34")
    return minor


@cache
def _under_ipvs(profile: Profile) -> Profile:
    return replace(profile, ipvs=True)


def profile_for(minor: int | None, mode: Mode = "iptables") -> Profile:
    """nftables chooses endpoints as iptables does."""
    known = (each for each in reversed(PROFILES) if minor is None or each.since <= minor)
    profile = next(known, OLDEST)
    return _under_ipvs(profile) if mode == "ipvs" else profile


def caveat(minor: int) -> str | None:
    """What a reader should know before trusting the answers for this version."""
    if minor > NEWEST.since:
        return f"1.{minor} is newer than any known version, so the rules of 1.{NEWEST.since} apply."
    if minor < OLDEST.since:
        return f"1.{minor} is older than any known version, so the rules of 1.{OLDEST.since} apply."
    if minor not in RECORDED:
        return f"The rules of 1.{minor} were not compared with a real kube-proxy of that version."
    return None
