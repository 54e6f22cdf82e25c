"""The settings of the running fleet that a command in someone's shell must not guess.

`<prefix>:profile` is written with each worker's heartbeat and expires after a minute. Without it,
commands fall back on their own settings.
"""

from tasks.runtime.settings import Settings
from tasks.runtime.store.connection import Store, decode, encode

_SHARED = ("home_namespace", "systems")
_TTL = 60


def publish(store: Store, settings: Settings) -> None:
    profile = {name: getattr(settings, name) for name in _SHARED}
    store.redis.set(store.key("profile"), encode(profile), ex=_TTL)


def adopt(store: Store, settings: Settings) -> Settings | None:
    """The settings, corrected by what the workers say; None if no worker has said anything."""
    text = store.redis.get(store.key("profile"))
    if not text:
        return None
    profile = decode(text)
    return settings.model_copy(update={name: profile[name] for name in _SHARED})
