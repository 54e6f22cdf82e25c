"""Runs one mover pod at a time, and reads its answer."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import orjson

from tasks.runtime.errors import KubetendError, NotFound, Refused
from tasks.runtime.values import clock
from tasks.runtime.values.clock import format_duration, parse_time
from tasks.runtime.values.objects import PODS, Object, dig, is_terminating, name_of
from tasks.runtime.values.text import shorten
from tasks.volumes.move.manifests import CONTAINER
from tasks.volumes.move.observed import Observed
from tasks.volumes.survey import has_ended


class Setback(Exception):
    """Something interfered, and the step must be taken again."""


@dataclass(frozen=True)
class Working:
    """It has not ended yet."""

    pod: Object | None = None  # once it runs
    why_not: str = "its mover is starting"


def run(
    seen: Observed, wanted: Object, claims: Sequence[str], patience: float
) -> list[int] | Working:
    """The bytes of each claim once it has succeeded. Its name must tell what it rests on."""
    pod = next((pod for pod in seen.movers if name_of(pod) == name_of(wanted)), None)
    if pod is None or is_terminating(pod):
        delete_all(seen)
        if not any(not has_ended(other) for other in seen.movers) and not pod:
            seen.kube.create(PODS, wanted)
        return Working()
    statuses = dig(pod, "status", "containerStatuses") or ()
    state = next((s.get("state") or {} for s in statuses if s["name"] == CONTAINER), {})
    if "terminated" in state or has_ended(pod):
        return _answer(pod, state.get("terminated") or {}, claims)
    if "running" in state or dig(pod, "status", "phase") == "Running":
        return Working(pod)
    unmet = (c for c in dig(pod, "status", "conditions") or () if c["type"] == "PodScheduled")
    cause = dig(state, "waiting", "message") or dig(next(unmet, None), "message")
    if clock.now() - (parse_time(pod["metadata"]["creationTimestamp"]) or 0) > patience:
        raise Refused(
            f"Mover {name_of(pod)} did not start within {format_duration(patience)}. "
            f"{cause or 'See the Events of its namespace.'}"
        )
    return Working(None, f"its mover cannot start yet: {cause}") if cause else Working()


def _answer(pod: Object, ended: Object, claims: Sequence[str]) -> list[int]:
    message = ended.get("message") or ""
    with suppress(ValueError, LookupError, TypeError):
        report = orjson.loads(message)
        if ended["exitCode"]:
            raise Refused(f"Claim {claims[report['volume']]} was not moved. {report['error']}")
        if len(report["used"]) == len(claims):
            return [int(each) for each in report["used"]]
    cause = message.strip()[-200:] or ended.get("reason") or dig(pod, "status", "message")
    raise Setback(shorten(f"its mover ended with no answer ({cause or 'no cause is given'})", 300))


def bytes_copied(seen: Observed, pod: Object) -> int | None:
    """From its log, and only for show."""
    with suppress(KubetendError):
        if copied := re.fullmatch(r"copied (\d{1,20})\s*", seen.kube.last_log_line(pod, CONTAINER)):
            return int(copied[1])
    return None


def delete_all(seen: Observed) -> None:
    for pod in seen.movers:
        if not is_terminating(pod):
            with suppress(NotFound):
                seen.kube.delete(PODS, pod)
