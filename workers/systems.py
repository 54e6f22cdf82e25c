"""The systems that this fleet can run."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from tasks.runtime.config.loading import load_settings
from tasks.runtime.errors import BadInput
from tasks.runtime.settings import Settings
from tasks.runtime.system import System
from tasks.runtime.text import did_you_mean
from workers.fleet import findings

# Each has `tasks/<name>/tasks.py` with a SYSTEM, and a command in `workers/cli/<name>/`.
NAMES = ("volumes", "gateway", "tenants", "etcd", "routing")

SYSTEMS: tuple[System, ...] = tuple(import_module(f"tasks.{name}.tasks").SYSTEM for name in NAMES)
CODES = (*findings.CODES, *(code for system in SYSTEMS for code in system.findings))


def read_settings(flags: Mapping[str, Any] | None = None) -> Settings:
    settings = load_settings([system.settings for system in SYSTEMS], flags)
    codes = {code.name for code in CODES}
    for silence in settings.silences:
        if silence.code not in codes:
            raise BadInput(
                f"Settings: silences: {silence.code!r} is no finding's code. "
                f"{did_you_mean(silence.code, codes)}"
            )
    return settings


def enabled(settings: Settings) -> list[System]:
    return [system for system in SYSTEMS if system.name in settings.systems]
