"""The volumes system's names and wiring."""

from tasks.runtime.system import System
from tasks.volumes.settings import VolumesSettings

SYSTEM = System("volumes", VolumesSettings, (), lambda _settings: (), lambda _runtime: "idle")
