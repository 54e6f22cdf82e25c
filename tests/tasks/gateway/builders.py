"""Documents, statuses and objects, as short as a test can write them."""

from tasks.gateway.kinds import KINDS
from tasks.gateway.publish import rules
from tasks.gateway.publish.document import validate
from workers.systems import read_settings

OURS, THEIRS = "example.com/ours", "example.com/theirs"
THEN, NOW = "2026-01-01T00:00:00Z", "2026-01-02T00:00:00Z"


def settings(**values):
    return read_settings({"gateway": {"controllers": [OURS]}, **values})


SETTINGS = settings()


def condition(type="Accepted", status="True", reason="Ok", message=""):
    return {"type": type, "status": status, "reason": reason, "message": message}


def stored(type="Accepted", status="True", generation=1, **fields):
    stamps = {"observedGeneration": generation, "lastTransitionTime": THEN}
    return {**condition(type, status, **fields), **stamps}


def parent(*conditions, name="edge", **reference):
    return {"parentRef": {"name": name, **reference}, "conditions": [*conditions] or [condition()]}


def entry(*conditions, controller=OURS, name="edge", **reference):
    conditions = conditions or [stored()]
    return {**parent(*conditions, name=name, **reference), "controllerName": controller}


def sample(kind="HTTPRoute", status=None, generation=1, name="web"):
    metadata = {"name": name, "uid": "u1", "generation": generation, "creationTimestamp": THEN}
    if KINDS[kind].resource.namespaced:
        metadata["namespace"] = "shop"
    return {"kind": kind, "metadata": metadata, **({"status": status} if status else {})}


def verdict(obj, **status):
    """What a controller would publish for the object; by default, that it is accepted."""
    metadata, shared = obj["metadata"], KINDS[obj["kind"]].entries
    usual = {"conditions": [condition()]}
    if shared:
        usual = {shared.field: [{shared.reference: {"name": "edge"}, **usual}]}
    return {
        "kind": obj["kind"],
        **{key: metadata[key] for key in ("namespace", "name", "uid") if key in metadata},
        "observedGeneration": metadata["generation"],
        **usual,
        **status,
    }


def document(*objects, revision=1, complete=False, controller=OURS):
    return {
        "controllerName": controller,
        "revision": revision,
        "complete": complete,
        "objects": list(objects),
    }


def checked(item):
    (only,) = validate(document(item), "test", SETTINGS).verdicts.values()
    return only


def plan(live, owned=None, may_remove=True, **status):
    wanted = checked(verdict(live, **status))
    kind = KINDS[live["kind"]]
    return rules.plan(kind, live, wanted, OURS, now=NOW, owned=owned, may_remove=may_remove)
