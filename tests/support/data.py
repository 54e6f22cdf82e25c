"""Upstream CRDs and recorded cases, which are not ours to ship."""

import os
from pathlib import Path


def upstream(*parts):
    """A path inside KUBETEND_TEST_DATA, or None when that is not set."""
    root = os.environ.get("KUBETEND_TEST_DATA")
    return Path(root, *parts) if root else None
