"""How much storage a namespace's quotas leave. No I/O."""

from collections import Counter
from collections.abc import Iterable, Iterator

from tasks.runtime.values.objects import Object, dig, name_of
from tasks.runtime.values.quantity import format_bytes, parse_bytes
from tasks.volumes.claims import class_of, requested_bytes


def obstacles(growth: Iterable[tuple[Object, int]], quotas: Iterable[Object]) -> Iterator[str]:
    """For claims and their new sizes. Dry runs that each fit a quota may not fit it together."""
    needed = Counter[str]()
    for claim, size in growth:
        needed.update(
            dict.fromkeys(resources_of(class_of(claim)), max(0, size - requested_bytes(claim)))
        )
    return shortfalls(needed, quotas)


def shortfalls(needed: Counter[str], quotas: Iterable[Object]) -> Iterator[str]:
    for quota, resource, free in _free(quotas, [name for name in needed if needed[name]]):
        if needed[resource] > free:
            yield (
                f"The claims need {format_bytes(needed[resource])} more, but quota {quota} has "
                f"{format_bytes(free)} of {resource} left. Raise the quota or ask for less."
            )


def room_for(claim: Object, quotas: Iterable[Object]) -> int | None:
    """How many more bytes it may ask for; None if no quota counts them."""
    return min((free for _, _, free in _free(quotas, resources_of(class_of(claim)))), default=None)


def resources_of(storage_class: str | None) -> list[str]:
    return ["requests.storage", f"{storage_class}.storageclass.storage.k8s.io/requests.storage"]


def _free(quotas: Iterable[Object], resources: list[str]) -> Iterator[tuple[str, str, int]]:
    for quota in quotas:
        if quota["spec"].get("scopes") or quota["spec"].get("scopeSelector"):
            continue  # left to the dry runs, since it may not cover these claims
        for resource in resources:
            if (limit := dig(quota, "spec", "hard", resource)) is not None:
                used = parse_bytes(dig(quota, "status", "used", resource) or 0)
                yield name_of(quota), resource, max(0, parse_bytes(limit) - used)
