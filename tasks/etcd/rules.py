"""Which versions support which features, and how endpoints add up to a cluster."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from tasks.etcd.records import Answer, Detail, Record
from tasks.etcd.versions import Span, below, between, parse_version
from tasks.runtime.errors import BadInput

Verdict = Literal["supported", "unsupported", "unknown"]
VERDICTS: tuple[Verdict, ...] = ("supported", "unsupported", "unknown")


@dataclass(frozen=True)
class Feature:
    name: str
    missing_in: tuple[Span, ...]
    needs: str
    without_it: str
    source: str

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
)


def feature_named(name: object) -> Feature:
    for feature in FEATURES:
        if feature.name == name:
            return feature
    known = ", ".join(feature.name for feature in FEATURES)
    raise BadInput(f"{name!r} is not a known etcd feature. Choose from: {known}.")


def endpoint_verdict(feature: Feature, record: Record) -> Verdict:
    """A no stands through silence. A yes does not: the member may come back downgraded."""
    if record.version is not None and not feature.supported_by(record.version):
        return "unsupported"
    return "supported" if record.answering else "unknown"


def cluster_verdict(feature: Feature, records: Iterable[Record]) -> Verdict:
    verdicts = {endpoint_verdict(feature, record) for record in records}
    if "unsupported" in verdicts:
        return "unsupported"
    return "supported" if verdicts == {"supported"} else "unknown"


def supports(feature: Feature, records: Sequence[Record]) -> bool:
    """The API server's boolean: by their last answers, someone said yes and nobody no."""
    said = {feature.supported_by(r.version) for r in records if r.version is not None}
    return said == {True}


def after_answer(record: Record, answer: Answer, now: float) -> Record:
    changed = record.version not in (None, answer.version)
    return Record(
        url=record.url,
        checked_at=now,
        version=answer.version,
        answered_at=now,
        previous_version=record.version if changed else record.previous_version,
        changed_at=now if changed else record.changed_at,
        detail=answer.detail,
    )


def after_silence(record: Record, cause: str, now: float) -> Record:
    return record.model_copy(update={"checked_at": now, "error": cause, "detail": Detail()})
