"""What an API server tells of an etcd that nobody else can reach, as on managed clusters."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from prometheus_client.parser import text_string_to_metric_families

from tasks.etcd import advisories, codes
from tasks.etcd.health.evidence import nested_json
from tasks.etcd.model import NEARLY_FULL
from tasks.etcd.report import ApiServerReport
from tasks.etcd.usage import DELETING, describe_largest
from tasks.runtime.errors import Denied, NotServed, ServerError
from tasks.runtime.findings.finding import Finding, worst_first
from tasks.runtime.findings.report import NotChecked
from tasks.runtime.kube import Kube
from tasks.runtime.values.refs import ObjectRef
from tasks.runtime.values.text import format_size

SUBJECT = ObjectRef("etcd", "", "api-server")
UNKNOWN = ("members", "leader", "version", "features", "quota", "alarms", "space in use", "hashes")

_SIZE = "apiserver_storage_size_bytes"
_OBJECTS = ("apiserver_storage_objects", "apiserver_resource_objects")  # the second from 1.34
_BYTES = "apiserver_resource_size_estimate_bytes"  # from 1.34
_ERRORS = "etcd_request_errors_total"
_REQUESTS, _SECONDS = "etcd_request_duration_seconds_count", "etcd_request_duration_seconds_sum"
_STARTED = "process_start_time_seconds"
_READINESS_CHECKS = ("etcd", "etcd-readiness")
_FAILING_SHARE, _SLOW_SECONDS = 0.01, 0.5


@dataclass
class Scrape:
    at: float
    totals: dict[str, float] = field(default_factory=dict)
    objects: Counter[str] = field(default_factory=Counter)
    sizes: Counter[str] = field(default_factory=Counter)

    def usage(self) -> dict[str, Any]:
        """Largest first, and by count where the API server gives no size."""
        rows = [
            {"resource": name, "bytes": self.sizes.get(name), "keys": self.objects.get(name)}
            for name in sorted(
                self.sizes + self.objects, key=lambda n: (-self.sizes[n], -self.objects[n], n)
            )
        ]
        return {
            "db_bytes": int(self.totals.get(_SIZE, 0)) or None,
            "resources": rows,
            "unknown": ["namespaces", "history", "free space", *([] if self.sizes else ["bytes"])],
        }


@dataclass(frozen=True)
class View:
    """Two scrapes, and each readiness check's result."""

    first: Scrape
    last: Scrape
    ready: dict[str, bool]

    @property
    def seconds(self) -> float:
        return self.last.at - self.first.at

    @property
    def db_bytes(self) -> int | None:
        size = self.last.totals.get(_SIZE)
        return int(size) if size else None

    @property
    def growth_an_hour(self) -> int | None:
        before = self.first.totals.get(_SIZE)
        return (
            int((self.db_bytes - before) * 3600 / self.seconds)
            if before and self.db_bytes and self.seconds
            else None
        )

    def increase(self, name: str) -> float | None:
        """None if another API server, or a restarted one, gave the second answer."""
        first, last = self.first.totals, self.last.totals
        if first.get(_STARTED) != last.get(_STARTED) or _REQUESTS not in last:
            return None
        return last.get(name, 0) - first.get(name, 0)

    def as_json(self) -> dict[str, Any]:
        requests, errors = self.increase(_REQUESTS), self.increase(_ERRORS)
        return {
            "ready": self.ready,
            "db_bytes": self.db_bytes,
            "growth_bytes_an_hour": self.growth_an_hour,
            "window_seconds": round(self.seconds, 1),
            "requests": None if requests is None else int(requests),
            "errors": None if errors is None else int(errors),
            "errors_since_start": int(self.last.totals.get(_ERRORS, 0)),
            "most_objects": dict(self.last.objects.most_common(5)),
            "most_bytes": dict((+self.last.sizes).most_common(5)),
            "unknown": UNKNOWN,
            "findings": [nested_json(finding) for finding in self.findings],
        }

    def report(self) -> ApiServerReport:
        what, why = f"Its {', '.join(UNKNOWN)}", "An API server does not show them."
        action = "List the cluster under `etcd.clusters`, or run `kubetend etcd check --endpoint`."
        gaps = [NotChecked("etcd", what, why, action)]
        if self.first is self.last or self.increase(_REQUESTS) is None:
            why = "That takes two readings from one API server, some time apart."
            action = "Run `kubetend etcd check --through-api-server`."
            gaps.append(NotChecked("etcd", "Failing and slow requests", why, action))
        checked = ["etcd through the API server"]
        return ApiServerReport(
            view=self.as_json(), findings=self.findings, not_checked=gaps, checked=checked
        )

    @property
    def findings(self) -> list[Finding]:
        return worst_first(self._findings())

    def _findings(self) -> Iterator[Finding]:
        ask = "Tell the cluster's provider."
        largest = describe_largest(self.last.sizes)
        if failing := [name for name, passes in self.ready.items() if not passes]:
            message = f"The API server's check {failing[0]} fails, so it cannot use etcd."
            yield codes.UNHEALTHY.about(SUBJECT, message, ask)
        requests, errors = self.increase(_REQUESTS) or 0, self.increase(_ERRORS) or 0
        if errors > _FAILING_SHARE * requests:
            yield codes.REQUESTS_FAILING.about(
                SUBJECT,
                f"{errors:.0f} of {requests:.0f} requests to etcd failed in {self.seconds:.0f} s.",
                f"Try a write: `database space exceeded` means that etcd is full.{largest} "
                f"{DELETING}. {ask}",
            )
        elif requests and (mean := (self.increase(_SECONDS) or 0) / requests) > _SLOW_SECONDS:
            message = f"Requests to etcd take {mean:.1f} s on average."
            yield codes.REQUESTS_FAILING.about(SUBJECT, message, ask, severity="warning")
        if self.db_bytes is None:
            message = f"The API server shows no {_SIZE}, so the size is unknown."
            yield codes.STATUS_UNAVAILABLE.about(SUBJECT, message, "It needs Kubernetes 1.28.")
        elif self.db_bytes >= NEARLY_FULL * advisories.DEFAULT_QUOTA:
            yield codes.NEAR_QUOTA.about(
                SUBJECT,
                f"The database holds {format_size(self.db_bytes)}. Its quota is unknown; etcd's "
                f"default is {format_size(advisories.DEFAULT_QUOTA)}.{largest}",
                "Compare that with your provider's limit, and delete objects that are not needed. "
                f"{DELETING}.",
                severity="warning",
            )


def look(kube: Kube, window: float | None) -> View:
    """With no window, the metrics are read once, which shows no trend and no failed request."""
    first = read_metrics(kube)
    time.sleep(window or 0)
    ready = {}
    for name in _READINESS_CHECKS:
        try:
            kube.transport.send(f"read /readyz/{name}", "GET", f"/readyz/{name}")
            ready[name] = True
        except ServerError:
            ready[name] = False
        except NotServed:
            continue
    return View(first, first if window is None else read_metrics(kube), ready)


def read_metrics(kube: Kube) -> Scrape:
    try:
        page = kube.transport.send("read the API server's metrics", "GET", "/metrics").data
    except Denied as error:
        raise Denied(
            "Cannot read the API server's /metrics. Bind the ClusterRole system:monitoring."
        ) from error
    scrape = Scrape(time.monotonic())
    names = (_SIZE, *_OBJECTS, _BYTES, _ERRORS, _REQUESTS, _SECONDS, _STARTED)
    lines = (line for line in page.decode(errors="replace").splitlines() if line.startswith(names))
    for family in text_string_to_metric_families("\n".join(lines)):
        for name, labels, value, *_ in family.samples:
            if name in (*_OBJECTS, _BYTES):
                resource = ".".join(filter(None, (labels.get("resource"), labels.get("group"))))
                if value >= 0:  # -1 stands for unknown
                    (scrape.sizes if name == _BYTES else scrape.objects)[resource] = int(value)
            elif name == _SIZE:  # one series for each etcd cluster: the largest counts
                scrape.totals[name] = max(value, scrape.totals.get(name, 0))
            else:
                scrape.totals[name] = value + scrape.totals.get(name, 0)
    return scrape
