"""The API server's audit log, and what it must never show."""

import base64
import json

import orjson

WRITES = ["create", "update", "patch", "delete", "deletecollection"]
_KEY_MARKS = (b"PRIVATE KEY", base64.b64encode(b"-----BEGIN EC PRIVATE"))
POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "omitManagedFields": True,
    "rules": [
        {
            "level": "RequestResponse",
            "verbs": WRITES,
            "resources": [{"group": "gateway.networking.k8s.io"}],
        },
        {"level": "Request", "verbs": WRITES, "resources": [{"group": "discovery.k8s.io"}]},
        {"level": "Metadata", "verbs": WRITES},
    ],
}


class AuditLog:
    def __init__(self, folder):
        self.path, policy = folder / "audit.log", folder / "audit-policy.json"
        policy.write_text(json.dumps(POLICY))
        self._entries, self._read = [], 0
        self.flags = [
            f"--audit-policy-file={policy}",
            f"--audit-log-path={self.path}",
            "--audit-log-maxsize=10000",
        ]

    def writes(self):
        with self.path.open("rb") as log:
            log.seek(self._read)
            whole = log.read().rpartition(b"\n")[0]
        self._read += len(whole)
        for line in whole.splitlines():
            try:
                entry = orjson.loads(line)
            except orjson.JSONDecodeError:
                continue  # cut short by a kill
            if "objectRef" in entry and "dryRun" not in entry["requestURI"]:
                self._entries.append(entry)
        return self._entries


def by_fleet(entry):
    return entry["user"]["username"].endswith(":fleet")


def succeeded(entry):
    return entry["responseStatus"]["code"] < 300


def describe(entry):
    target = entry["objectRef"]
    return (
        f"{entry['verb']} {target['resource']}/{target.get('name')} by {entry['user']['username']}"
    )


def holds_a_key(data):
    return any(mark in data for mark in _KEY_MARKS)


def forbidden_deletes(entries, may_restart, moving):
    """`may_restart` names the sets whose pods may go. Moves, in `moving`, replace claims too."""
    for entry in filter(succeeded, entries):
        if entry["objectRef"].get("namespace") in moving:
            continue
        resource, name = entry["objectRef"]["resource"], entry["objectRef"].get("name", "")
        is_excused = resource == "pods" and name.rpartition("-")[0] in may_restart
        is_precious = resource in ("persistentvolumeclaims", "pods") and not is_excused
        if is_precious and entry["verb"].startswith("delete"):
            yield "claim or pod deleted", describe(entry)


def foreign_entries_touched(entries, ours):
    """Fleet writes that differ, in another controller's entries, from the version before."""
    versions = {}
    for entry in filter(succeeded, entries):
        if entry["objectRef"]["resource"] == "httproutes" and entry["verb"] != "delete":
            route = entry["responseObject"]
            parents = route.get("status", {}).get("parents", [])
            foreign = [parent for parent in parents if parent["controllerName"] not in ours]
            version = route["metadata"]["uid"], int(route["metadata"]["resourceVersion"])
            versions.setdefault(version, (foreign, entry))
    previous = {}
    for (uid, version), (foreign, entry) in sorted(versions.items()):
        # A server that is killed may store a write and never log it, so only a known base counts.
        base = int(entry["requestObject"]["metadata"].get("resourceVersion", 0))
        if by_fleet(entry) and (uid, base) in versions and foreign != previous[uid]:
            yield "foreign entry changed", f"{describe(entry)} at version {version}"
        previous[uid] = foreign
