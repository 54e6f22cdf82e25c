"""Can the files that the systems' settings name be read? Most are certificates or kubeconfigs."""

import os
from collections.abc import Iterator
from pathlib import Path

from tasks.runtime.config.validation import field_path
from tasks.runtime.settings import Settings
from workers.doctor.check import Check
from workers.systems import enabled

Location = tuple[int | str, ...]


def check_files(settings: Settings) -> Iterator[Check]:
    for system in enabled(settings):
        for location, path in _paths(settings.section(system.settings).model_dump(), ()):
            check = field_path((system.name, *location))
            if os.access(path, os.R_OK):
                yield Check(check, "ok", f"{path} is readable")
            else:
                fix = f"Correct the path, or let user {os.getuid()} read the file."
                yield Check(check, "failed", f"{path} cannot be read", fix)


def _paths(value: object, location: Location) -> Iterator[tuple[Location, Path]]:
    if isinstance(value, Path):
        yield location, value
    elif isinstance(value, dict | list | tuple):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _paths(inner, (*location, key))
