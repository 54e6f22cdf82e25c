"""The `routing` section of the settings."""

from tasks.runtime.settings import Section


class RoutingSettings(Section):
    key = "routing"
