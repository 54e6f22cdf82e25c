"""Compares output with a file. KUBETEND_TEST_UPDATE=1 writes the file instead."""

import os


def assert_golden(path, text):
    if os.environ.get("KUBETEND_TEST_UPDATE"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    assert text == path.read_text()
