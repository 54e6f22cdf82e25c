"""The Celery app, as in `celery -A workers.app worker`."""

import gc
import os
import warnings
from contextlib import suppress
from functools import cache
from typing import Any

from celery import signals

from beat_schedule import build_schedule
from tasks.runtime.context import Runtime
from tasks.runtime.errors import KubetendError
from tasks.runtime.logs import configure_logging
from tasks.runtime.store.connection import StoreError
from tasks.runtime.store.members import Member, Roster
from workers.celery_app import heartbeat
from workers.celery_app.config import make_celery
from workers.celery_app.malformed_messages import DropMalformedMessages
from workers.celery_app.registration import register
from workers.fleet import running_settings
from workers.systems import enabled, read_settings

gc.set_threshold(20_000)  # lower than a command's, since this process lasts

settings = read_settings()
app = make_celery(settings)
app.steps["consumer"].add(DropMalformedMessages)
app.steps["consumer"].add(heartbeat.Heartbeat)
app.conf.beat_schedule = build_schedule(enabled(settings), settings)


@cache
def runtime() -> Runtime:
    return Runtime(settings, patient=False)


# A connection that crosses a fork is corrupted by its two users.
os.register_at_fork(after_in_child=runtime.cache_clear)

for system in enabled(settings):
    register(app, system, runtime)


def _on_setup_logging(**_: Any) -> None:
    configure_logging(settings.log)
    # Printed at each lost connection, and about late acknowledgement, which we do not use.
    warnings.filterwarnings("ignore", message=r"\s*In Celery 5.1 we introduced")


def _on_worker_init(sender: Any, **_: Any) -> None:
    from workers.celery_app.consumer import BatchingConsumer

    _hide_passwords_in_stats()
    BatchingConsumer.store = runtime().store
    member = Member(sender.hostname, sender.concurrency)
    shared = running_settings.shared_part(settings)
    roster = Roster(runtime().store, "worker")

    def announce(**_: Any) -> None:
        with suppress(StoreError):
            roster.announce(member)
            running_settings.publish(runtime().store, shared)

    def leave(**_: Any) -> None:
        with suppress(StoreError):
            roster.leave(member)

    heartbeat.beaten.connect(announce, weak=False)
    signals.worker_shutdown.connect(leave, weak=False)
    if port := settings.monitoring.worker_port:
        _serve_probes(port, member.slots)
    gc.freeze()  # or each child's collector would copy every page that it shares


def _hide_passwords_in_stats() -> None:
    """Celery's own `inspect stats`, which Flower shows, holds the password of the Sentinels."""
    from celery.app.utils import filter_hidden_settings
    from celery.worker.control import inspect_command

    def stats(state: Any, **_: Any) -> dict[str, Any]:
        """Request worker statistics."""
        found = state.consumer.controller.stats()
        if isinstance(found.get("broker"), dict):
            found["broker"] = filter_hidden_settings(found["broker"])
        return dict(found)

    inspect_command()(stats)


def _serve_probes(port: int, slots: int) -> None:
    from celery.worker.state import reserved_requests

    from workers.monitoring.probes import WorkerHealth
    from workers.monitoring.server import serve

    health = WorkerHealth(
        runtime().store, settings.monitoring.stall_after, lambda: len(reserved_requests) >= slots
    )
    heartbeat.beaten.connect(health.on_heartbeat, weak=False)
    signals.task_received.connect(health.on_message, weak=False)
    try:
        serve(settings.monitoring.address, port, health.start())
    except KubetendError as error:
        raise SystemExit(f"error: {error}") from None  # Celery would swallow anything else


signals.setup_logging.connect(_on_setup_logging)
signals.worker_init.connect(_on_worker_init)
