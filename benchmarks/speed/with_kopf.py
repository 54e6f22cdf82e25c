"""A tuned kopf operator that keeps a status on every route: NAMESPACE MESSAGE.

It prints the clock, and the CPU time spent so far, at the end of its start-up handler.
"""

import sys
import time
from typing import Any

import kopf
import uvloop

from benchmarks.speed import statuses


def main(namespace: str, message: str) -> None:
    @kopf.on.login()
    async def login(**arguments: Any) -> Any:
        return kopf.login_with_kubeconfig(**arguments)

    @kopf.on.startup()
    async def tune(settings: kopf.OperatorSettings, **_: Any) -> None:
        settings.posting.enabled = False
        settings.scanning.disabled = True
        settings.queueing.worker_limit = 16
        settings.queueing.idle_timeout = 0.001
        settings.persistence.consistency_timeout = 0
        print("started", time.monotonic(), time.process_time(), flush=True)

    @kopf.on.event(statuses.GROUP, "v1", "httproutes")
    async def keep(event: Any, patch: kopf.Patch, **_: Any) -> None:
        if statuses.message_of(event["object"]) != message:
            patch.status["parents"] = statuses.parents(message)

    uvloop.run(kopf.operator(standalone=True, namespaces=[namespace]))


if __name__ == "__main__":
    main(*sys.argv[1:])
