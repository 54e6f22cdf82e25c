"""The `tenants` section of the settings."""

from tasks.runtime.settings import Section


class TenantsSettings(Section):
    key = "tenants"
