"""Celery's configuration."""

import logging
import os
import ssl
from typing import Any
from urllib.parse import quote

from celery import Celery

from tasks.runtime.settings import Settings
from tasks.runtime.store.connection import QUEUE, TIMEOUT, Address, Store

# Celery lets these outrank its configuration, which would part the broker from the ledger.
_OVERRIDES = ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND")
_OTHER_CONFIGURATION = ("CONFIG_MODULE", "LOADER")


def make_celery(settings: Settings) -> Celery:
    """An app that can send tasks and read their results. It has no tasks of its own."""
    for name in (*_OVERRIDES, *_OTHER_CONFIGURATION):
        if os.environ.pop(f"CELERY_{name}", None):
            logging.getLogger(__name__).warning(
                "CELERY_%s is ignored. Redis is set by KUBETEND_REDIS_URL.", name
            )
    store = Store(settings)
    address = store.address
    shared: dict[str, Any] = {"global_keyprefix": store.broker_prefix}
    if address.master:
        shared["master_name"] = address.master
        shared["sentinel_kwargs"] = {
            "password": address.sentinel_password,
            "socket_timeout": TIMEOUT,
            **address.tls_options,
        }
    tls = _tls_options(address)
    app = Celery("kubetend", set_as_current=False, fixups=[])
    app.conf.update(
        broker_url=_url(address, _login(address)),
        broker_use_ssl=tls,
        broker_transport_options={
            **shared,
            "socket_timeout": 5,
            "socket_connect_timeout": TIMEOUT,
            "health_check_interval": 5,
            # The ledger sends a lost message again, sooner and more cheaply than kombu would.
            "ack_emulation": False,
            "priority_steps": [0],
        },
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,
        # Flower shows this URL, and Celery would hide only the first Sentinel's password.
        result_backend=_url(address),
        redis_username=address.username,
        redis_password=address.password,
        result_backend_transport_options={**shared, "retry_policy": {"timeout": TIMEOUT}},
        redis_backend_use_ssl=tls,
        redis_socket_timeout=5,
        redis_socket_connect_timeout=TIMEOUT,
        result_expires=600,
        accept_content=["json"],
        task_default_queue=QUEUE,
        task_acks_late=False,
        task_ignore_result=True,
        task_publish_retry_policy={"max_retries": 1, "interval_start": 0},
        worker_concurrency=settings.worker.concurrency,
        worker_max_memory_per_child=settings.worker.child_memory_mib * 1024,
        worker_prefetch_multiplier=1,
        worker_disable_prefetch=True,  # a busy worker leaves messages to idle ones
        worker_send_task_events=True,
        worker_consumer="workers.celery_app.patches:PatchedConsumer",
        worker_pool="workers.celery_app.patches:PatchedPool",
        worker_redirect_stdouts=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        worker_proc_alive_timeout=30,
    )
    return app


def _login(address: Address) -> str:
    if not address.password:
        return ""
    return f"{quote(address.username or '', safe='')}:{quote(address.password, safe='')}@"


def _url(address: Address, login: str = "") -> str:
    scheme = "sentinel" if address.master else address.scheme
    return ";".join(
        f"{scheme}://{login}{f'[{host}]' if ':' in host else host}:{port}/{address.db}"
        for host, port in address.hosts
    )


def _tls_options(address: Address) -> dict[str, Any] | None:
    if not address.tls:
        return None
    verify = address.tls["ssl_cert_reqs"] != "none"
    return {**address.tls, "ssl_cert_reqs": ssl.CERT_REQUIRED if verify else ssl.CERT_NONE}
