"""The tenants system's names and wiring."""

from tasks.runtime.system import System
from tasks.tenants.settings import TenantsSettings

SYSTEM = System("tenants", TenantsSettings, (), lambda _settings: (), lambda _runtime: "idle")
