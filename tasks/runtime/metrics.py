"""Metrics that live in Redis, so that they are right however many workers run.

`<prefix>:metrics:<name>` is a hash from a JSON list of label values to a number. It never
expires. Losing it resets the counters, which Prometheus expects of any counter.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import orjson

from tasks.runtime.context import Runtime
from tasks.runtime.store.connection import Store

if TYPE_CHECKING:
    from prometheus_client.core import Metric as Family

Sample = tuple[Sequence[str], float]


@dataclass(frozen=True)
class Metric:
    """Label values come from small sets, never from object names."""

    name: str
    help: str
    labels: tuple[str, ...] = ()

    @property
    def exposed_name(self) -> str:
        return self.name

    def collect(self, runtime: Runtime) -> Family:
        raise NotImplementedError

    def stored(self, store: Store) -> list[Sample]:
        values = store.redis.hgetall(store.key("metrics", self.name))
        return sorted((orjson.loads(labels), float(value)) for labels, value in values.items())

    def keep_only(self, store: Store, label: str, values: Collection[str]) -> None:
        """Forget the stored series in which that label has any other value."""
        key, position = store.key("metrics", self.name), self.labels.index(label)
        if gone := [f for f in store.redis.hkeys(key) if orjson.loads(f)[position] not in values]:
            store.redis.hdel(key, *gone)

    def _filled(self, family: Any, samples: Iterable[Sample]) -> Family:
        filled = family(self.name, self.help, labels=self.labels)
        for labels, value in samples:
            filled.add_metric(labels, value)
        return filled  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Counter(Metric):
    @property
    def exposed_name(self) -> str:
        return self.name.removesuffix("_total") + "_total"

    def collect(self, runtime: Runtime) -> Family:
        from prometheus_client.core import CounterMetricFamily

        return self._filled(CounterMetricFamily, self.stored(runtime.store))


@dataclass(frozen=True)
class Gauge(Metric):
    """Computed by `read` at each scrape, or else last set through a `Tally`."""

    read: Callable[[Runtime], Iterable[Sample]] | None = None

    def collect(self, runtime: Runtime) -> Family:
        return self.showing(self.read(runtime) if self.read else self.stored(runtime.store))

    def showing(self, samples: Iterable[Sample]) -> Family:
        from prometheus_client.core import GaugeMetricFamily

        return self._filled(GaugeMetricFamily, samples)

    def of(self, value: float) -> Family:
        return self.showing([((), value)])


@dataclass(frozen=True)
class Histogram(Metric):
    buckets: tuple[float, ...] = (0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0)

    @property
    def bounds(self) -> list[str]:
        return [*map(str, self.buckets), "+Inf"]

    def collect(self, runtime: Runtime) -> Family:
        from prometheus_client.core import HistogramMetricFamily

        series: dict[tuple[str, ...], dict[str, float]] = defaultdict(dict)
        for (*labels, part), value in self.stored(runtime.store):
            series[tuple(labels)][part] = value
        family = HistogramMetricFamily(self.name, self.help, labels=self.labels)
        for values, parts in series.items():
            counts = accumulate(parts.get(bound, 0.0) for bound in self.bounds)
            family.add_metric(values, list(zip(self.bounds, counts, strict=True)), parts["sum"])
        return family


class Tally:
    """Collects observations and stores them in one round trip: `with Tally(store) as tally`."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._added: dict[tuple[str, tuple[str, ...]], float] = defaultdict(float)
        self._set: dict[tuple[str, tuple[str, ...]], float] = {}

    def count(self, metric: Counter, *labels: str, by: float = 1) -> None:
        self._added[metric.name, labels] += by

    def set(self, metric: Gauge, value: float, *labels: str) -> None:
        self._set[metric.name, labels] = value

    def observe(self, metric: Histogram, value: float, *labels: str) -> None:
        bound = metric.bounds[bisect_left(metric.buckets, value)]
        self._added[metric.name, (*labels, bound)] += 1
        self._added[metric.name, (*labels, "sum")] += value

    def __enter__(self) -> Tally:
        return self

    def __exit__(self, *_exception: object) -> None:
        with self._store.redis.pipeline() as pipeline:
            for write, values in ((pipeline.hincrbyfloat, self._added), (pipeline.hset, self._set)):
                for (name, labels), value in values.items():
                    write(self._store.key("metrics", name), orjson.dumps(labels), value)
            pipeline.execute()
