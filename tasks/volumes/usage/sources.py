"""Reads file systems' statistics, from the kubelets or from a Prometheus that scrapes them."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

import orjson
import urllib3

from tasks.runtime.config import documents
from tasks.runtime.errors import BadInput, KubetendError, Unreachable
from tasks.runtime.kube import Kube
from tasks.runtime.tls import client_context
from tasks.runtime.values.clock import parse_time
from tasks.runtime.values.objects import Object
from tasks.runtime.values.text import shorten
from tasks.volumes.settings import UsageSettings
from tasks.volumes.usage.forecast import Figures

Place = tuple[str, str]  # a claim's namespace and name

_NODES_AT_ONCE = 128
_PREFIX = "kubelet_volume_stats_"
_SERIES = ("capacity_bytes", "used_bytes", "available_bytes", "inodes", "inodes_used")
# Prometheus knows when it scraped, but not when the kubelet measured.
_KUBELET_DELAY = 130.0
_MALFORMED = (AttributeError, LookupError, TypeError, ValueError, OverflowError)


@dataclass(frozen=True)
class Reading:
    nodes: Collection[str]
    figures: Mapping[Place, Figures] = field(default_factory=dict)
    error: str = ""


def read(kube: Kube, settings: UsageSettings, nodes: Collection[str]) -> Iterator[Reading]:
    """Each node's figures as soon as it answers, so that one that hangs delays no other."""
    if settings.source == "prometheus":
        yield Reading(nodes, _from_prometheus(settings))
        return
    with ThreadPoolExecutor(_NODES_AT_ONCE) as pool:
        asked = [pool.submit(_from_kubelet, kube, node) for node in nodes]
        try:
            yield from (each.result() for each in as_completed(asked))
        finally:
            pool.shutdown(cancel_futures=True)


def _from_kubelet(kube: Kube, node: str) -> Reading:
    path = f"/api/v1/nodes/{quote(node, safe='')}/proxy/stats/summary"
    try:
        return Reading([node], figures_in(kube.read(f"read the statistics of node {node}", path)))
    except KubetendError as error:
        return Reading([node], error=str(error))
    except _MALFORMED:
        return Reading([node], error=f"Node {node} gave statistics that cannot be read.")


def figures_in(summary: Object) -> dict[Place, Figures]:
    found = {}
    for volume in (v for pod in summary.get("pods") or [] for v in pod.get("volume") or []):
        sizes = [volume.get(name) for name in ("capacityBytes", "usedBytes", "availableBytes")]
        if (claim := volume.get("pvcRef")) and None not in sizes:
            numbers = (*sizes, volume.get("inodes", 0), volume.get("inodesUsed", 0))
            at = parse_time(volume.get("time")) or 0
            found[claim["namespace"], claim["name"]] = Figures(at, *map(int, numbers))
    return found


def _from_prometheus(settings: UsageSettings) -> dict[Place, Figures]:
    labels = ",".join(
        f"{name}={orjson.dumps(value).decode()}"
        for name, value in settings.prometheus_labels.items()
    )
    values: dict[Place, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    # One query for each name, because some managed services refuse a pattern for it.
    queries = {name: f"{_PREFIX}{name}{{{labels}}}" for name in _SERIES}
    queries["at"] = f"timestamp({queries['used_bytes']})"
    moment: dict[str, str] = {}  # the first answer's, so that no scrape falls between two
    try:
        for name, query in queries.items():
            for series in _query(settings, {"query": query, **moment}):
                metric, (at, value) = series["metric"], series["value"]
                place = metric.get("namespace", ""), metric.get("persistentvolumeclaim", "")
                values[place][name].append(float(value))
                moment = {"time": str(float(at))}
    except _MALFORMED:
        raise KubetendError(
            f"{settings.prometheus_url} does not answer as Prometheus would. "
            "Check volumes.usage.prometheus_url."
        ) from None
    return {
        place: _combined(found)
        for place, found in values.items()
        if found.keys() >= {"at", *_SERIES[:3]}
    }


def _combined(found: Mapping[str, list[float]]) -> Figures:
    """Every node that mounts a claim reports it. If they disagree, none can be trusted."""
    is_finite = all(abs(value) < 2**63 for each in found.values() for value in each)
    if not is_finite or len(set(found["capacity_bytes"])) > 1:
        return Figures(min(found["at"]), 0, 0, 0)
    numbers = (int(min(found.get(name) or [0])) for name in _SERIES)
    capacity, used, available, inodes, inodes_used = numbers
    at = min(found["at"])
    return Figures(at, capacity, used, available, inodes, inodes_used, _KUBELET_DELAY)


def _query(settings: UsageSettings, fields: Mapping[str, str]) -> Any:
    url = settings.prometheus_url
    ca = _text(settings.prometheus_ca_file) if settings.prometheus_ca_file else None
    try:
        tls = client_context(ca) if str(url).startswith("https:") else None
    except ValueError:
        raise BadInput(f"{settings.prometheus_ca_file} holds no PEM certificate.") from None
    headers = urllib3.make_headers(accept_encoding=True)
    if settings.prometheus_token_file:
        headers["Authorization"] = f"Bearer {_text(settings.prometheus_token_file).strip()}"
    elif settings.prometheus_password_file:
        password = _text(settings.prometheus_password_file).rstrip("\r\n")
        login = f"{settings.prometheus_user}:{password}"
        headers |= urllib3.make_headers(basic_auth=login, basic_auth_encoding="utf-8")
    advice = "Check volumes.usage.prometheus_url and its credentials."
    try:
        with urllib3.PoolManager(ssl_context=tls, retries=False, timeout=settings.timeout) as pool:
            reply = pool.request("GET", f"{url}/api/v1/query", fields=fields, headers=headers)
    except urllib3.exceptions.HTTPError as error:
        cause = shorten(str(error.__cause__ or error), 200)
        raise Unreachable(f"No answer from Prometheus at {url}: {cause}. {advice}") from None
    if reply.status != 200:  # the body is not quoted: a proxy's error page may repeat the request
        raise KubetendError(f"Prometheus at {url} gave HTTP {reply.status}. {advice}")
    return orjson.loads(reply.data)["data"]["result"]


def _text(path: Path) -> str:
    return documents.read_text(path, documents.MIB)
