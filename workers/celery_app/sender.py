"""Publishes the ledger's messages."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import structlog
from celery import Celery

from tasks.runtime.store.connection import FORMAT, QUEUE

log = structlog.get_logger()


class Sender:
    """It has its own connection: after a failed publish, Celery's pool can keep a dead one."""

    def __init__(self, app: Celery) -> None:
        self._app = app
        self._lock = threading.Lock()
        self._connection: Any = None
        self._producer: Any = None

    def __call__(self, task: str, ticket: str, keys: Sequence[str]) -> None:
        amqp = self._app.amqp
        # `v` marks it as the ledger's, and its id is the ticket.
        message = amqp.create_task_message(ticket, task, keys, {"v": FORMAT}, ignore_result=True)
        with self._lock:
            try:
                # Half the cost of `send_task`, which also routes, declares and awaits a result.
                amqp.send_task_message(
                    self._connected(), task, message, queue=QUEUE, declare=[], retry=False
                )
            except Exception as error:
                log.warning("message not sent; the ledger will repeat it", task=task, error=error)
                self._producer = None
                with suppress(Exception):
                    self._connection.collect()

    def _connected(self) -> Any:
        if self._producer is None:
            self._connection = self._app.connection_for_write()
            self._connection.ensure_connection(max_retries=0)
            self._producer = self._app.amqp.Producer(self._connection.channel(), auto_declare=False)
        return self._producer
