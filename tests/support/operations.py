import base64
import json
from dataclasses import replace
from http.client import HTTPConnection

from prometheus_client.parser import text_string_to_metric_families

from tasks.runtime.passes import run_message
from workers.systems import SYSTEMS


def fetch(port, path, *, body=None, login=None):
    """The status and text of a reply from this machine, or (None, "") while nothing listens."""
    connection = HTTPConnection("127.0.0.1", port, timeout=60)
    headers = (
        {"Authorization": "Basic " + base64.b64encode(login.encode()).decode()} if login else {}
    )
    try:
        if body is None:
            connection.request("GET", path, headers=headers)
        else:
            connection.request("POST", path, json.dumps(body), headers)
        reply = connection.getresponse()
        return reply.status, reply.read().decode()
    except ConnectionError:
        return None, ""
    finally:
        connection.close()


def samples(text):
    """A scrape, as {(name, label value, ...): value}."""
    return {
        (sample.name, *(sample.labels[label] for label in sorted(sample.labels))): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def job_of(system, run):
    """A system's first job, with another body."""
    job = next(each for each in SYSTEMS if each.name == system).jobs[0]
    plain = {"preload": None, "lane": lambda _key: "", "parse": lambda _runtime, key: key}
    return replace(job, run=run, pausable=True, **plain)


def run_keys(fleet, job, keys):
    """Give the keys a pass in this process, through the ledger."""
    fleet.runtime.ledger.add(job, keys)
    outcomes = {}
    while fleet.messages:
        outcomes |= run_message(fleet.runtime, job, fleet.messages.popleft()[1])
    return outcomes
