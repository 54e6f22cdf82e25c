import json
import subprocess
from pathlib import Path

import pytest

from workers.local import binaries

CHART = Path(__file__).parents[2] / "deploy/helm/kubetend"


@pytest.fixture(scope="session")
def helm(sandbox, sandbox_settings, tmp_path_factory):
    """Runs real Helm on the chart, against a sandbox. Other keyword arguments are values."""
    program = binaries.install(binaries.HELM, sandbox_settings) / "helm"
    home = str(tmp_path_factory.mktemp("helm"))

    def run(*args, cluster=sandbox, secrets_given=True, **values):
        if args[0] == "template" and secrets_given:  # it cannot keep passwords of its own
            args += ("--set=flower.existingSecret=kubetend-flower",)
            if not values.get("redis", {}).keys() & {"url", "urlSecret"}:
                args += ("--set=redis.existingSecret=kubetend-redis",)
        finished = subprocess.run(
            [program, *args, CHART, "--values=-"],
            input=json.dumps(values),
            env={"KUBECONFIG": str(cluster.api.kubeconfig), "HOME": home},
            capture_output=True,
            text=True,
        )
        if finished.returncode:
            raise RuntimeError(finished.stdout + finished.stderr)
        return finished.stdout

    return run
