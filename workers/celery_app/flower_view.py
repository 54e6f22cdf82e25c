"""Flower's configuration file. Its cells are narrow, so each says only what the others do not.

This changes the pages alone: Flower's API still gives each task as Celery reported it.
"""

import ast
from typing import Any

tasks_columns = "name,state,received,args,result,exception"
purge_offline_workers = 300


def format_task(task: Any) -> Any:
    keys, outcomes = _literal(task.args), _literal(task.result)
    if isinstance(keys, list | tuple) and all(isinstance(key, str) for key in keys):
        task.args = ", ".join(keys)
        if isinstance(outcomes, dict) and len(keys) == 1 and list(outcomes) == list(keys):
            task.result = str(outcomes[keys[0]])
    if task.exception and isinstance(
        why := _literal(task.exception.removeprefix("PassFailed")), str
    ):
        task.exception = why.removeprefix(f"{task.args}: ")
    return task


def _literal(text: str | None) -> object:
    """The value whose repr this is. None if Celery cut it short, or it is no plain value."""
    try:
        return ast.literal_eval(text or "None")
    except (SyntaxError, ValueError, TypeError):
        return None
