"""Boots the node, and runs the scenarios side by side: most of their time is spent waiting."""

import argparse
import json
import shutil
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.node import contract
from tests.node.cluster import Cluster
from tests.node.scenarios import chart, growth, move, routing
from workers.local.processes import ProcessGroup

LOGS = Path("dist/node")


def writes(cluster):
    cluster.create_namespace("contract")
    with ThreadPoolExecutor() as pool:
        seen = pool.map(
            lambda code: contract.observe(cluster.kube, "contract", code), contract.CODES
        )
        found = dict(zip(contract.CODES, seen, strict=True))
    (LOGS / contract.RECORDING.name).write_text(json.dumps(found, indent=2) + "\n")
    assert found == contract.recorded(), f"compare {contract.RECORDING} with its namesake in {LOGS}"


SCENARIOS = {
    "command": growth.command,
    "usage": growth.usage,
    "failing": growth.failing,
    "move": move.shrink,
    "chart": chart.chart,
    "routing": routing.routing,
    "contract": writes,
}


def main():
    parser = argparse.ArgumentParser("tests/node/run")
    parser.add_argument(
        "names", nargs="*", metavar="SCENARIO", help=f"by default all of: {', '.join(SCENARIOS)}"
    )
    names = parser.parse_args().names or list(SCENARIOS)
    if unknown := set(names) - set(SCENARIOS):
        parser.error(f"no scenario is named {min(unknown)}. Choose from {', '.join(SCENARIOS)}.")
    sys.stdout.reconfigure(line_buffering=True)
    shutil.rmtree(LOGS, ignore_errors=True)
    LOGS.mkdir(parents=True)
    started, passed = time.monotonic(), set()

    def say(text):
        print(f"[{time.monotonic() - started:4.0f} s] {text}")

    def attempt(name):
        try:
            cluster.wait_for_node()
            SCENARIOS[name](cluster)
        except BaseException:  # a wait that runs out raises pytest's, which is no Exception
            say(f"{name} FAILED\n{traceback.format_exc()}")
        else:
            passed.add(name)
            say(f"{name} passed")

    with ProcessGroup() as group:
        try:
            cluster = Cluster(group)
            say("The guest is booting")
            threads = [threading.Thread(target=attempt, args=[n], daemon=True) for n in set(names)]
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
            cluster.storage.watcher.stop()
        finally:
            for log in group.folder.glob("*.log"):
                shutil.copy(log, LOGS)
    say(f"{len(passed)} of {len(threads)} passed. The logs are in {LOGS}.")
    return len(passed) < len(threads)


if __name__ == "__main__":
    sys.exit(main())
