"""Every row that a real kube-proxy programmed must be the row that we predict."""

import gzip
import json
from pathlib import Path

import pytest

from tests.support.data import recorded as recorded_data
from tests.support.fleet import invoke

KINDS = ("internal", "external", "external_from_node")


def recordings_in(root):
    return {meta.parent.name: meta.parent for meta in sorted(root.glob("*/meta.json"))}


OWN = recordings_in(Path(__file__).parent / "recordings")
OTHERS = recorded_data(
    "kube-proxy", lambda root: {k: v for k, v in recordings_in(root).items() if k not in OWN}
)
each_recording = pytest.mark.parametrize(
    "folder", [*(pytest.param(folder, id=name) for name, folder in OWN.items()), *OTHERS]
)


def read(folder, part):
    return gzip.decompress((folder / f"{part}.json.gz").read_bytes())


def key(row):
    return row["namespace"], row["service"], row["port"], row.get("family", "IPv4"), row["node"]


def recorded(folder):
    rows = json.loads(read(folder, "verdicts"))
    return {key(row): [row[kind] for kind in KINDS] for row in rows if row["internal"]}


def predicted(folder, *flags):
    result = invoke("routing", "table", "-f-", "-ojson", *flags, stdin=read(folder, "cluster"))
    assert result.exit_code == 0, result.stderr
    return {key(row): [outcome(row[kind]) for kind in KINDS] for row in json.loads(result.stdout)}


def outcome(route):
    return route and (route["endpoints"] if route["action"] == "forward" else route["action"])


@each_recording
def test_every_row_matches(folder):
    expected = recorded(folder)
    assert len(expected) > 500
    mode = json.loads((folder / "meta.json").read_text())["mode"]
    assert predicted(folder, f"--proxy-mode={mode}") == expected


def test_the_flag_overrides_the_guess():
    assert read(OWN["1.26"], "verdicts") != read(OWN["1.34"], "verdicts")
    assert predicted(OWN["1.34"], "--proxy-version=1.26") == recorded(OWN["1.26"])
