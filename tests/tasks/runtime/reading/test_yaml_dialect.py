"""Generated YAML means the same to the reader as to the real kubectl."""

import json
import os
import random
import subprocess

import pytest

from tasks.runtime.errors import BadInput
from tasks.runtime.reading.manifests import ObjectReader

DOCUMENTS = int(os.environ.get("KUBETEND_YAML_DOCUMENTS", "300"))
WORDS = [
    *("y", "Y", "n", "N", "yes", "Yes", "yEs", "NO", "on", "Off", "true", "TRUE", "tRue", "null"),
    *("~", "Null", "8214e03", "08", "010", "0o17", "0x1F", "0b11", "-0x1f", "1_000", "1:30", "1."),
    *("2026-01-02", "2026-01-02T03:04:05Z", "=", "'y'", '"1"', "!!str 1", "!!int '7'", "!own 1"),
    *("!!float 1", "!!binary aGk=", "!!bool yes", "1e999", "-0", "+.5", "1.2.3", "''"),
]
KEYS = ["a", "b", "c", "y", "'y'", "off", "1", "0x1", "010", "1.5", "'<<'"]


def scalar(rng):
    if rng.random() < 0.5:
        return rng.choice(WORDS)
    return rng.choice("+-.0019") + "".join(rng.choices("0011789._eExob-", k=rng.randint(1, 4)))


def mapping(rng, anchors, depth):
    pairs = []
    for _ in range(rng.randint(1, 4)):
        roll, key = rng.random(), rng.choice(KEYS)
        if roll < 0.2 and anchors:
            merged = [f"*{rng.choice(sorted(anchors))} " for _ in range(2)]
            pairs.append("<<: " + rng.choice([merged[0], f"[{', '.join(merged)}]"]))
        elif roll < 0.5 and depth:
            name = rng.choice("pq")  # so that anchors are defined again
            pairs.append(f"{key}: &{name} {mapping(rng, anchors - {name}, 0)}")
            anchors.add(name)
        else:
            pairs.append(f"{key}: {scalar(rng)} ")
    return "{" + ", ".join(pairs) + "}"


def test_generated_documents(kubectl, tmp_path):
    rng, path = random.Random(1), tmp_path / "f.yaml"
    specs = [mapping(rng, set(), 1) for _ in range(DOCUMENTS)]
    head = "---# a comment\napiVersion: example.com/v1\nkind: Thing\nmetadata: {name: a}\nspec: "
    path.write_text("\n".join(head + spec for spec in specs).partition("\n")[2])
    command = [kubectl, "label", "--local", "-f", path, "a=b", "-o", 'jsonpath={.spec}{"\\n"}']
    env = {"KUBECONFIG": os.devnull, "KUBERNETES_MASTER": "http://127.0.0.1:99999"}
    theirs = subprocess.run(command, capture_output=True, check=True, env=env).stdout.splitlines()
    ours = [found.obj["spec"] for found in ObjectReader().read(path)]
    for spec, mine, line in zip(specs, ours, theirs, strict=True):
        assert typed(mine) == typed(json.loads(line)), spec


def typed(value):
    """In Python, True equals 1."""
    if isinstance(value, dict):
        return {key: typed(each) for key, each in value.items()}
    return value, isinstance(value, bool)


def test_documents_that_were_joined_without_a_separator_are_refused(tmp_path):
    (path := tmp_path / "f.yaml").write_text("kind: Pod\nmetadata: {name: a}\n" * 2)
    with pytest.raises(BadInput, match="Is a `---` missing"):
        list(ObjectReader().read(path))
