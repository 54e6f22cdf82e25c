"""The settings of the running fleet that a command in someone's shell must not guess.

`<prefix>:profile` is written with each worker's heartbeat and expires after a minute. It holds
only the fields that each section names in `shared`. Without it, commands fall back on their own
settings.
"""

from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

from tasks.runtime.settings import Section, Settings
from tasks.runtime.store.connection import Store, decode, encode

_TTL = 60


def shared_part(settings: Settings) -> str:
    shared = settings.model_dump(mode="json", include=settings.shared)
    for name, section in settings:
        if isinstance(section, Section) and section.shared:
            shared[name] = section.model_dump(mode="json", include=section.shared, by_alias=True)
    return encode(shared)


def publish(store: Store, shared: str) -> None:
    store.redis.set(store.key("profile"), shared, ex=_TTL)


def adopt(store: Store, settings: Settings) -> Settings | None:
    """The settings, corrected by what the workers say; None if no worker has said anything."""
    text = store.redis.get(store.key("profile"))
    # Workers of 0.2.0 do not name that setting, and obey only their own pause.
    return _overlaid(settings, {"obey_all_pauses": False, **decode(text)}) if text else None


def _overlaid(section: Any, values: Mapping[str, Any]) -> Any:
    """Field by field, because a fleet of another release may know more or fewer of them."""
    update = {}
    for name, field in type(section).model_fields.items():
        if values.get(name, own := getattr(section, name)) == own:
            continue
        if isinstance(own, Section):
            update[name] = _overlaid(own, values[name])
            continue
        try:
            update[name] = TypeAdapter(field.annotation).validate_python(values[name])
        except ValidationError:
            continue
    return section.model_copy(update=update)
