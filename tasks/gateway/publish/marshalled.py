"""Turns an object or a status, as Kubernetes marshals it, into a document's entry. No I/O."""

from typing import Any

from tasks.gateway.kinds import LONGEST_MESSAGE
from tasks.runtime.values.objects import Object
from tasks.runtime.values.text import shorten

_FOREIGN = object()
_LISTS = ("parents", "ancestors", "listeners", "conditions")
_WRAPPING = ("apiVersion", "metadata", "spec", "status")


def unmarshal(item: Object, controller: str, *, cut_messages: bool) -> Object:
    """What it does not understand stays, for the schema to refuse."""
    generations: list[Any] = []

    def plain(holder: Any) -> Any:
        if not isinstance(holder, dict):
            return holder
        holder = dict(holder)
        for name in _LISTS:
            if isinstance(items := holder.get(name), list):
                holder[name] = [condition(e) if name == "conditions" else entry(e) for e in items]
                holder[name] = [each for each in holder[name] if each is not _FOREIGN]
        return holder

    def entry(each: Any) -> Any:
        if isinstance(each, dict):
            each = dict(each)
            if (each.pop("controllerName", None) or controller) != controller:
                return _FOREIGN
        return plain(each)

    def condition(each: Any) -> Any:
        if isinstance(each, dict):
            each = dict(each)
            each.pop("lastTransitionTime", None)
            generations.append(each.pop("observedGeneration", None))
            if cut_messages and isinstance(each.get("message"), str):
                each["message"] = shorten(each["message"], LONGEST_MESSAGE)
        return each

    metadata, status = (
        v if isinstance(v := item.get(n), dict) else {} for n in ("metadata", "status")
    )
    flat: Object = plain(
        {key: metadata[key] for key in ("namespace", "name", "uid") if key in metadata}
        | status
        | {name: [] for name in _LISTS if status.get(name, ()) is None}  # Go's nil slice
        | {key: value for key, value in item.items() if key not in _WRAPPING}
    )
    stated = flat.setdefault("observedGeneration", metadata.get("generation"))
    # The oldest counts, so that an old verdict never passes for a new one.
    if known := [n for n in (stated, *generations) if type(n) is int and n > 0]:
        flat["observedGeneration"] = min(known)
    return flat
