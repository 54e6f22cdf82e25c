"""Messages that no worker can use."""

import base64
import json
import uuid


def message(task="kubetend.volumes.reconcile", body=([], {}, {}), headers=None, **envelope):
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
    message(properties={}),
    message(properties={"delivery_tag": "tag", "body_encoding": "rot13"}),
    message(body="not a triple"),
    message(body=[1, 2, 3]),
    message(headers={"eta": "soon"}),
    message(headers={"id": None}),
    message(headers={"id": ["a"]}),
    message(headers={"timelimit": "long"}),
    message(task=["not", "a", "name"]),
    message(**{"content-type": "application/x-python-serialize"}),
    message("kubetend.nothing.known"),
    message(body=([{"not": "a key"}], {}, {})),
    message(body=(["no/such"], {"surprise": 1}, {})),
    message(body=(["statefulset/load/grow"], {"v": 1}, {})),
    message(body=(["statefulset/load/grow"], {"v": 99}, {})),
]
