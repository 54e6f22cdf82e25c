"""Writes statuses with nothing but kept-alive connections: threads|loop NAMESPACE MESSAGE COUNT.

`threads` is eight threads and one PUT for each route; `loop` is a GET and a PUT for each in turn.
Listing and connecting come first. Then it prints the clock and the CPU time spent so far.
"""

import os
import signal
import ssl
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPSConnection
from pathlib import Path
from typing import Any

import orjson

from benchmarks.speed import statuses


class Client:
    def __init__(self, namespace: str) -> None:
        kubeconfig = orjson.loads(Path(os.environ["KUBECONFIG"]).read_bytes())
        cluster, user = kubeconfig["clusters"][0]["cluster"], kubeconfig["users"][0]["user"]
        self._path = f"/apis/{statuses.GROUP}/v1/namespaces/{namespace}/httproutes"
        self._headers = {
            "Authorization": f"Bearer {user['token']}",
            "Content-Type": "application/json",
            "User-Agent": "bare",
        }
        context = ssl.create_default_context(cafile=cluster["certificate-authority"])
        host = cluster["server"].removeprefix("https://")
        self._connection = HTTPSConnection(host, context=context, timeout=60)
        self._connection.connect()

    def call(self, method: str, path: str, body: Any = None) -> Any:
        self._connection.request(
            method, self._path + path, body and orjson.dumps(body), self._headers
        )
        response = self._connection.getresponse()
        data = response.read()
        if response.status != 200:
            raise RuntimeError(f"{method} {path}: {data!r}")
        return orjson.loads(data)


def main(mode: str, namespace: str, message: str, count: str) -> None:
    clients = [Client(namespace) for _ in range(8 if mode == "threads" else 1)]
    routes = clients[0].call("GET", f"?limit={count}")["items"]

    def write(index: int) -> None:
        for route in routes[index :: len(clients)]:
            path = f"/{route['metadata']['name']}"
            if mode == "loop":
                route = clients[index].call("GET", path)
            route["metadata"].pop("managedFields")  # less for the server to parse
            route["status"] = {"parents": statuses.parents(message)}
            clients[index].call("PUT", f"{path}/status", route)

    print("started", time.monotonic(), time.process_time(), flush=True)
    with ThreadPoolExecutor(len(clients)) as pool:
        list(pool.map(write, range(len(clients))))
    signal.pause()  # until its CPU time has been read


if __name__ == "__main__":
    main(*sys.argv[1:])
