"""From a real fault to a firing alert. `.ci/run` gives alerts_test.yaml to promtool."""

import json
import re
from pathlib import Path

from tests.deploy.conftest import CHART
from tests.support.operations import fetch
from tests.support.waiting import eventually
from tests.tasks.etcd.members import Member
from workers.local import binaries
from workers.local.processes import free_port

RULES = (CHART / "files" / "alerts.yaml").read_text()


def test_every_alert_has_a_rule_test():
    tested = Path(__file__).with_name("alerts_test.yaml").read_text()
    assert [name for name in re.findall(r"alert: (\w+)", RULES) if name not in tested] == []


def test_prometheus_fires_when_etcd_runs_out_of_space(make_fleet, group, sandbox_settings):
    programs = binaries.install(binaries.CONTROL_PLANE + binaries.PROMETHEUS, sandbox_settings)
    etcd = Member(group, programs).start("--quota-backend-bytes=400000").wait()
    metrics, port = free_port(), free_port()
    fleet = make_fleet(
        systems=["etcd"],
        monitoring={"leader_port": metrics},
        etcd={"interval": "2s", "clusters": [{"name": "main", "endpoints": [etcd.url]}]},
    ).start()
    (group.folder / "alerts.yaml").write_text(RULES.replace("for: 1m", "for: 1s"))
    target = {"job_name": "kubetend", "static_configs": [{"targets": [f"127.0.0.1:{metrics}"]}]}
    often = {"scrape_interval": "2s", "evaluation_interval": "1s"}
    config = {"global": often, "rule_files": ["alerts.yaml"], "scrape_configs": [target]}
    (group.folder / "prometheus.yaml").write_text(json.dumps(config))
    group.spawn(
        "prometheus",
        [
            programs / "prometheus",
            f"--config.file={group.folder / 'prometheus.yaml'}",
            f"--storage.tsdb.path={group.folder / 'samples'}",
            f"--web.listen-address=127.0.0.1:{port}",
        ],
    )

    def firing():
        status, text = fetch(port, "/api/v1/alerts")
        alerts = json.loads(text)["data"]["alerts"] if status == 200 else []
        return {each["labels"].get("code") for each in alerts if each["state"] == "firing"}

    eventually(lambda: '"value"' in fetch(port, "/api/v1/query?query=kubetend_workers")[1])
    assert "alarm" not in firing()

    eventually(lambda: "space exceeded" in etcd.etcdctl("put", "k", stdin="x" * 100_000).stderr)

    eventually(lambda: "alarm" in firing(), every=0.5)
    result = fleet.invoke("findings")
    assert (result.exit_code, "NOSPACE" in result.stdout) == (1, True)
    assert fleet.processes.named("worker")[0].output().count('"code": "alarm"') == 1
