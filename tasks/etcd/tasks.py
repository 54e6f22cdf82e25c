"""The etcd system's names and wiring."""

from tasks.etcd.settings import EtcdSettings
from tasks.runtime.system import System

SYSTEM = System("etcd", EtcdSettings, (), lambda _settings: (), lambda _runtime: "idle")
