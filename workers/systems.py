"""The systems that this fleet can run. Each is imported when it is first asked for."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from tasks.runtime.config.loading import load_settings
from tasks.runtime.errors import BadInput
from tasks.runtime.findings import Code
from tasks.runtime.settings import Section, Settings
from tasks.runtime.system import System
from tasks.runtime.text import did_you_mean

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
        if silence.code not in (names := {code.name for code in codes()}):
            raise BadInput(
                f"Settings: silences: {silence.code!r} is no finding's code. "
                f"{did_you_mean(silence.code, names)}"
            )
    return settings


def enabled(settings: Settings) -> list[System]:
    return [_system(name) for name in NAMES if name in settings.systems]


def codes() -> list[Code]:
    """Every finding that can be reported."""
    from workers.fleet import findings

    return [*findings.CODES, *(code for name in NAMES for code in _system(name).findings)]


def _system(name: str) -> System:
    system: System = import_module(f"tasks.{name}.tasks").SYSTEM
    return system


def _section(name: str) -> type[Section]:
    section: type[Section] = getattr(
        import_module(f"tasks.{name}.settings"), f"{name.title()}Settings"
    )
    return section
