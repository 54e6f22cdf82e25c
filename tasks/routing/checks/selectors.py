"""Findings about the pods that a selector takes, or narrowly misses."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

from tasks.routing import codes
from tasks.routing.codes import Problem
from tasks.routing.inputs.inventory import Inventory
from tasks.routing.model import Service
from tasks.routing.pods import PER_POD_LABELS, Pod
from tasks.routing.wording import listed
from tasks.runtime.text import plural

_MOST_REASONS = 3
_SHORTEST_MISSPELT = 5  # api and app are different words


def why_empty(inventory: Inventory, service: Service) -> str | None:
    """Why a Service with a selector has no endpoints, if the pods are known."""
    if not inventory.knows("Pod", service.namespace):
        return None
    if pods := inventory.selected(service):
        return (
            f"Yet its selector matches {listed(pod.name for pod in pods)}. If this lasts, check "
            "kube-controller-manager."
        )
    if workload := inventory.scaled_to_zero(service):
        return f"{workload} is scaled to zero."
    wanted = ",".join(map("=".join, service.selector))
    return f"No pod has the labels {wanted}, and none looks meant, so it seems scaled to zero."


def near_misses(inventory: Inventory, service: Service) -> Iterator[Problem]:
    """For a selector that matches no pod."""
    if inventory.scaled_to_zero(service):
        return
    wanted = set(service.selector)
    for pod in inventory.pods_in(service.namespace).running_workloads:
        if len(unmet := wanted.difference(pod.labels.items())) != 1:
            continue
        ((key, value),) = unmet
        if has := _slip(inventory, service, pod, key, value):
            rest = "matches the rest of it but " if len(wanted) > 1 else ""
            yield Problem(
                codes.SELECTOR_MISMATCH,
                f"The selector matches no pod. It wants {key}={value}, and running pod {pod.name} "
                f"{rest}has {has}. Correct the selector, or the labels in the pod's template.",
            )
            return


def _slip(inventory: Inventory, service: Service, pod: Pod, key: str, value: str) -> str | None:
    """What the pod has instead, if that looks like a mistake and not like another workload."""
    if key in PER_POD_LABELS:
        return None
    several, actual = len(service.selector) > 1, pod.labels.get(key)
    if actual is None:
        moved = next((k for k, v in pod.labels.items() if v == value), None)
        moved = None if moved in dict(service.selector) else moved
        has = f"{moved}={value}" if moved else f"no label {key}"
        misspelt = moved is not None and _misspelt(key, moved)
        close = related = several or moved is not None
    else:
        has, misspelt = f"{key}={actual}", _misspelt(value, actual)
        contains = bool(value and actual) and (value in actual or actual in value)
        related = several or contains or not _variants(value).isdisjoint(_variants(actual))
        # front is close to frontend, whereas web-worker is another part of web.
        close = contains and len(_words(value)) == len(_words(actual))
    if not (misspelt or related):
        return None
    offers = any(map(pod.ports.offers, service.declared))
    if misspelt and (offers or not pod.ports.telling):
        return has
    if pod.key in inventory.served:
        return None
    return has if misspelt or offers or (close and not pod.ports.telling) else None


def _words(text: str) -> list[str]:
    return re.split(r"[-_./]", text.lower())


@lru_cache(maxsize=20_000)
def _variants(text: str) -> frozenset[str]:
    """Two texts share one of these if a character was added, lost, changed or moved."""
    plain = "".join(_words(text))
    return frozenset([plain, *(plain[:at] + plain[at + 1 :] for at in range(len(plain)))])


def _misspelt(wanted: str, actual: str) -> bool:
    if _variants(wanted).isdisjoint(_variants(actual)):
        return False
    ours, theirs = ("".join(_words(text)) for text in (wanted, actual))
    if ours == theirs:
        return True
    # v1 and v2, or shard-a and shard-b, are siblings.
    stems = {re.sub(r"\d|\b[a-z]\b", "", text.lower()) for text in (wanted, actual)}
    long_enough = max(len(ours), len(theirs)) >= _SHORTEST_MISSPELT
    return len(stems) > 1 and (long_enough or sorted(ours) == sorted(theirs))


def unready(inventory: Inventory, service: Service, pods: Sequence[Pod]) -> Iterator[Problem]:
    if not (waiting := [pod for pod in pods if not pod.ready]):
        return
    endpoints = [e for each in inventory.slices_of(service) for e in each.endpoints]
    if len(waiting) == len(pods) and not any(e.ready or e.draining for e in endpoints):
        if service.headless:
            yield Problem(codes.HEADLESS_NO_READY_POD, _reasons(waiting))
        elif endpoints:
            yield Problem(codes.NO_READY_ENDPOINTS, _reasons(waiting))
        else:
            yield Problem(codes.NO_READY_PODS, f"No selected pod is ready. {_reasons(waiting)}")
    elif stuck := [pod for pod in waiting if pod.why_unready and not pod.of_job]:
        count = f"{len(pods) - len(waiting):,} of {plural(len(pods), 'selected pod')}"
        yield Problem(codes.PODS_UNREADY, f"Ready: {count}. {_reasons(stuck)}")


def _reasons(pods: Sequence[Pod]) -> str:
    by_reason = defaultdict(list)
    for pod in pods:
        by_reason[pod.why_unready or "it is still starting"].append(pod.name)
    shown = list(by_reason.items())[:_MOST_REASONS]
    sentences = " ".join(f"Pod {listed(names)} is not ready: {why}." for why, names in shown)
    return f"{sentences} See `kubectl describe pod -n {pods[0].namespace} {pods[0].name}`."
