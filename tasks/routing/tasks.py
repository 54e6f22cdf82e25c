"""The routing system's names and wiring."""

from tasks.routing.settings import RoutingSettings
from tasks.runtime.system import System

SYSTEM = System("routing", RoutingSettings, (), lambda _settings: (), lambda _runtime: "idle")
