"""The systems that this fleet can run."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from tasks.runtime.config.loading import load_settings
from tasks.runtime.settings import Settings
from tasks.runtime.system import System

# Each has `tasks/<name>/tasks.py` with a SYSTEM, and a command in `workers/cli/<name>/`.
NAMES = ("volumes", "gateway", "tenants", "etcd", "routing")

SYSTEMS: tuple[System, ...] = tuple(import_module(f"tasks.{name}.tasks").SYSTEM for name in NAMES)


def read_settings(flags: Mapping[str, Any] | None = None) -> Settings:
    return load_settings([system.settings for system in SYSTEMS], flags)


def enabled(settings: Settings) -> list[System]:
    return [system for system in SYSTEMS if system.name in settings.systems]
