from types import SimpleNamespace

import pytest

from workers.celery_app.flower_view import format_task

KEPT = "kept as it is"


@pytest.mark.parametrize(
    ("reported", "shown"),
    [
        (("['a/b']", "{'a/b': 'done: grown'}", None), ("a/b", "done: grown", None)),
        (("('a',)", None, "PassFailed('a: no answer')"), ("a", None, "no answer")),
        (("['a', 'b']", None, "PassFailed('b: no')"), ("a, b", None, "b: no")),
        (("['a', 'b']", "{'a': 'done', 'b': 'done'}", None), ("a, b", KEPT, None)),
        (("['a', 'b...', ...]", "{'a': 'cut sho", None), (KEPT, KEPT, None)),
        (("[{'revision': 1}]", None, "BadInput('no')"), (KEPT, None, KEPT)),
        ((None, None, None), (None, None, None)),
    ],
)
def test_cells(reported, shown):
    task = format_task(SimpleNamespace(args=reported[0], result=reported[1], exception=reported[2]))
    expected = [old if new == KEPT else new for old, new in zip(reported, shown, strict=True)]
    assert [task.args, task.result, task.exception] == expected
