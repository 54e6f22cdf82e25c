"""The Celery app, as in `celery -A workers.app worker`."""

import gc
import os
import sys
import threading
from contextlib import suppress
from functools import cache
from typing import Any, NoReturn

from celery import signals

from beat_schedule import build_schedule
from tasks.runtime.context import Runtime
from tasks.runtime.errors import KubetendError, WrongCluster
from tasks.runtime.fleet import membership, running_settings
from tasks.runtime.logs import configure_logging
from tasks.runtime.pin import Pin
from tasks.runtime.store.connection import StoreError
from tasks.runtime.store.members import Member, Roster
from tasks.runtime.values.text import printable
from workers.celery_app import heartbeat, patches
from workers.celery_app.config import make_celery
from workers.celery_app.registration import register
from workers.systems import enabled, read_settings

gc.set_threshold(20_000)  # lower than a command's, since this process lasts

settings = read_settings()
pin = Pin(settings)  # set before any child is forked, so that a later one inherits it
app = make_celery(settings)
app.steps["consumer"].add(patches.DropMalformedMessages)
app.steps["consumer"].add(heartbeat.Heartbeat)
app.conf.beat_schedule = build_schedule(enabled(settings), settings)


@cache
def runtime() -> Runtime:
    return Runtime(settings, patient=False, pin=pin, member=True)


# A connection that crosses a fork is corrupted by its two users.
os.register_at_fork(after_in_child=runtime.cache_clear)

for system in enabled(settings):
    register(app, system, runtime)


def _on_setup_logging(**_: Any) -> None:
    configure_logging(settings.log)
    patches.hide_late_acknowledgement_warning()


def _on_worker_init(sender: Any, **_: Any) -> None:
    configure_logging(settings.log)  # Celery sets that up only later
    try:
        membership.join(runtime())
    except KubetendError as error:
        _exit(error)
    patches.hide_passwords_in_stats()
    patches.ChannelsOptional.store = runtime().store
    member = Member(sender.hostname, sender.concurrency)
    shared = running_settings.shared_part(settings)
    roster = Roster(runtime().store, "worker")

    def announce(**_: Any) -> None:
        try:
            membership.stay(runtime())
            roster.announce(member)
            running_settings.publish(runtime().store, shared)
        except StoreError:
            pass
        except WrongCluster as error:
            _exit(error)

    def leave(**_: Any) -> None:
        with suppress(StoreError):
            roster.leave(member)

    heartbeat.beaten.connect(announce, weak=False)
    signals.worker_shutdown.connect(leave, weak=False)
    if port := settings.monitoring.worker_port:
        _serve_probes(port, member.slots)
    gc.freeze()  # or each child's collector would copy every page that it shares


def _on_child_init(**_: Any) -> None:
    """Logs in, and opens the connections that a burst of writes needs, before the first task.

    Each handshake costs as much as several writes. Nothing waits: the server may not answer.
    """
    kube = runtime().kube

    def connect() -> None:
        with suppress(KubetendError):  # the first pass that needs the cluster reports it
            kube.identify()

    writers = (job for system in enabled(settings) for job in system.jobs if job.pausable)
    for _thread in range(max((job.threads for job in writers), default=0) if pin.identity else 0):
        threading.Thread(target=connect, name="connect", daemon=True).start()


def _exit(error: KubetendError) -> NoReturn:
    """Celery would swallow anything but SystemExit."""
    print(f"error: {printable(str(error))}", file=sys.stderr)
    raise SystemExit(error.exit_code)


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
        _exit(error)


signals.setup_logging.connect(_on_setup_logging)
signals.worker_init.connect(_on_worker_init)
signals.worker_process_init.connect(_on_child_init)
