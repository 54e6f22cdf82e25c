"""The systems that this fleet can run. Each is imported when it is first asked for."""

from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import Any

from tasks.runtime.config.loading import load_settings
from tasks.runtime.errors import BadInput
from tasks.runtime.findings.finding import Code
from tasks.runtime.settings import Section, Settings, Silence
from tasks.runtime.system import System
from tasks.runtime.values.text import did_you_mean

# Each has a SYSTEM in `tasks/<name>/tasks.py`, its section in `tasks/<name>/settings.py`, and a
# command in `workers/cli/<name>/`.
NAMES = ("volumes", "gateway", "tenants", "etcd", "routing")

SYSTEMS: tuple[System, ...]


def __getattr__(name: str) -> tuple[System, ...]:
    if name != "SYSTEMS":
        raise AttributeError(name)
    return tuple(map(_system, NAMES))


def read_settings(flags: Mapping[str, Any] | None = None) -> Settings:
    settings = load_settings([_section(name) for name in NAMES], flags)
    for silence in settings.silences:
        check_silence(silence)
    return settings


def check_silence(silence: Silence) -> None:
    from tasks.runtime.fleet.findings import PER_SYSTEM

    owners = {code.system for code in codes() if code.name == silence.code}
    if not owners:
        advice = did_you_mean(silence.code, {code.name for code in codes()})
        raise BadInput(f"Settings: silences: {silence.code!r} is no finding's code. {advice}")
    is_shared = len(owners) > 1
    if any(code.name == silence.code for code in PER_SYSTEM):
        owners = set(NAMES)
    if silence.system not in owners and (silence.system or is_shared):
        raise BadInput(
            f"Settings: silences: {silence.code!r} is a code of {' and '.join(sorted(owners))}. "
            f"Name the one that you mean, such as `system: {min(owners)}`."
        )


def named(names: Iterable[str]) -> list[System]:
    return [_system(name) for name in dict.fromkeys(names)]


def enabled(settings: Settings) -> list[System]:
    return [_system(name) for name in NAMES if name in settings.systems]


def codes() -> list[Code]:
    """Every finding that can be reported."""
    from tasks.runtime.fleet import findings
    from tasks.runtime.reading.codes import CODES as FILE_CODES

    own = (code for name in NAMES for code in _system(name).findings)
    return [*findings.CODES, *FILE_CODES, *own]


def _system(name: str) -> System:
    system: System = import_module(f"tasks.{name}.tasks").SYSTEM
    return system


def _section(name: str) -> type[Section]:
    section: type[Section] = getattr(
        import_module(f"tasks.{name}.settings"), f"{name.title()}Settings"
    )
    return section
