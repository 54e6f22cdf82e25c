"""Messages that no worker can use."""

import base64
import json
import uuid


def _message(task="kubetend.volumes.reconcile", body=([], {}, {}), headers=None, **envelope):
    properties = {
        "delivery_tag": str(uuid.uuid4()),
        "body_encoding": "base64",
        "delivery_info": {"exchange": "", "routing_key": "kubetend"},
    }
    return json.dumps(
        {
            "body": base64.b64encode(json.dumps(body).encode()).decode(),
            "content-type": "application/json",
            "content-encoding": "utf-8",
            "headers": {"task": task, "id": "no-such-ticket", **(headers or {})},
            "properties": properties,
            **envelope,
        }
    )


BAD_MESSAGES = [
    b"\xff\x00 not text",
    "not JSON",
    "[]",
    "{}",
    _message(properties={}),
    _message(properties={"delivery_tag": "tag", "body_encoding": "rot13"}),
    _message(body="not a triple"),
    _message(body=[1, 2, 3]),
    _message(headers={"eta": "soon"}),
    _message(headers={"id": None}),
    _message(headers={"id": ["a"]}),
    _message(headers={"timelimit": "long"}),
    _message(task=["not", "a", "name"]),
    _message(**{"content-type": "application/x-python-serialize"}),
    _message("kubetend.nothing.known"),
    _message(body=([{"not": "a key"}], {}, {})),
    _message(body=(["no/such"], {"surprise": 1}, {})),
    _message(body=(["statefulset/load/grow"], {"v": 1}, {})),
    _message(body=(["statefulset/load/grow"], {"v": 99}, {})),
]
