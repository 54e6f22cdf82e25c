"""The gateway system's names and wiring."""

from tasks.gateway.settings import GatewaySettings
from tasks.runtime.system import System

SYSTEM = System("gateway", GatewaySettings, (), lambda _settings: (), lambda _runtime: "idle")
