"""Which versions support which features, and how endpoints add up to a cluster."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from tasks.etcd.latency import with_reading
from tasks.etcd.model import Answer, Detail, Endpoint, Sample
from tasks.etcd.versions import Span, below, between, parse_version
from tasks.runtime.errors import BadInput

Support = Literal["supported", "unsupported", "unknown"]
SUPPORT_LEVELS: tuple[Support, ...] = ("supported", "unsupported", "unknown")

NOT_ETCD = (
    "This is kine, which keeps its data in an SQL database. Use that database's tools, or "
    "`kubetend etcd usage --through-api-server`."
)

_HISTORY, _SAMPLE_EVERY = 6 * 3600, 240


@dataclass(frozen=True)
class Feature:
    name: str
    missing_in: tuple[Span, ...]
    needs: str
    without_it: str
    source: str
    optional: bool = False  # API servers do well without it, so lacking it is no finding

    def supported_by(self, text: str) -> bool:
        version = parse_version(text)
        return version is not None and not any(version in span for span in self.missing_in)


FEATURES = (
    Feature(
        "RequestWatchProgress",
        missing_in=(below("3.4.31"), between("3.5.0", "3.5.13")),
        needs="3.5.13 or later (3.4.31 on 3.4)",
        without_it="API servers read consistent lists from etcd, and streaming lists fail",
        source="https://github.com/etcd-io/etcd/issues/17507",
    ),
    Feature(
        "RangeStream",
        missing_in=(below("3.7.0"),),
        needs="3.7 or later",
        without_it="API servers from 1.37 read large lists page by page, as earlier ones do",
        source="https://github.com/kubernetes/apiserver/tree/master/pkg/storage/feature",
        optional=True,
    ),
)


def feature_named(name: object) -> Feature:
    for feature in FEATURES:
        if feature.name == name:
            return feature
    known = ", ".join(feature.name for feature in FEATURES)
    raise BadInput(f"{name!r} is not a known etcd feature. Choose from: {known}.")


def endpoint_support(feature: Feature, endpoint: Endpoint) -> Support:
    """A no stands through silence. A yes does not: the member may come back downgraded."""
    if endpoint.version is not None and not feature.supported_by(endpoint.version):
        return "unsupported"
    return "supported" if endpoint.answering else "unknown"


def cluster_support(feature: Feature, endpoints: Iterable[Endpoint]) -> Support:
    verdicts = {endpoint_support(feature, endpoint) for endpoint in endpoints}
    if "unsupported" in verdicts:
        return "unsupported"
    return "supported" if verdicts == {"supported"} else "unknown"


def supports(feature: Feature, endpoints: Sequence[Endpoint]) -> bool:
    """The API server's boolean: by their last answers, someone said yes and nobody no."""
    said = {feature.supported_by(e.version) for e in endpoints if e.version is not None}
    return said == {True}


def after_answer(endpoint: Endpoint, answer: Answer, now: float) -> Endpoint:
    changed = endpoint.version not in (None, answer.version)
    return Endpoint(
        url=endpoint.url,
        checked_at=now,
        version=answer.version,
        answered_at=now,
        previous_version=endpoint.version if changed else endpoint.previous_version,
        changed_at=now if changed else endpoint.changed_at,
        detail=answer.detail,
        history=_with_sample(endpoint.history, answer.detail, now),
        readings=with_reading(endpoint.readings, answer.detail.reading),
    )


def _with_sample(history: Sequence[Sample], detail: Detail, now: float) -> tuple[Sample, ...]:
    kept = [sample for sample in history if 0 < now - sample.at <= _HISTORY]
    if detail.db_bytes and detail.raft_term:
        if len(kept) > 1 and kept[-1].at - kept[-2].at < _SAMPLE_EVERY:
            kept.pop()  # the newest is always this one, however often we check
        kept.append(Sample(at=now, db_bytes=detail.db_bytes, raft_term=detail.raft_term))
    return tuple(kept)


def after_silence(
    endpoint: Endpoint, cause: str, now: float, *, timed_out: bool = False
) -> Endpoint:
    silence = {"checked_at": now, "error": cause, "timed_out": timed_out}
    return endpoint.model_copy(update={**silence, "detail": Detail(kine=endpoint.detail.kine)})
