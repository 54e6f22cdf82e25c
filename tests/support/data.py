"""Upstream CRDs and recorded cases, which are not ours to ship."""

import json
import os
from pathlib import Path

import pytest


def upstream(*parts):
    """A path inside KUBETEND_TEST_DATA, or None when that is not set."""
    root = os.environ.get("KUBETEND_TEST_DATA")
    return Path(root, *parts) if root else None


def recorded(name, read):
    """Parameters for one argument: the values of `read(path)`, under its keys as ids.

    Without the data there is one placeholder, which conftest.py skips, or fails in CI.
    """
    if not (path := upstream(name)):
        return [pytest.param(None, id="recorded", marks=pytest.mark.lacks_test_data(name))]
    cases = read(path)
    assert cases, f"{path} holds no cases"
    return [pytest.param(case, id=id) for id, case in cases.items()]


def recorded_cases(system, groups):
    def read(path):
        return {c["id"]: c for c in json.loads(path.read_text())["cases"] if c["group"] in groups}

    return recorded(f"cases/{system}.json", read)
