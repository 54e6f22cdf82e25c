"""The `etcd` section of the settings."""

from tasks.runtime.settings import Section


class EtcdSettings(Section):
    key = "etcd"
