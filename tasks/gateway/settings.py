"""The `gateway` section of the settings."""

from tasks.runtime.settings import Section


class GatewaySettings(Section):
    key = "gateway"
