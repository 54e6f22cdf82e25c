"""The API server's audit log, and what it must never show."""

import json

import orjson

WRITES = ["create", "update", "patch", "delete", "deletecollection"]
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
        {"level": "Metadata", "verbs": WRITES},
    ],
}


class AuditLog:
    def __init__(self, folder):
        self._path, policy = folder / "audit.log", folder / "audit-policy.json"
        policy.write_text(json.dumps(POLICY))
        self.flags = [
            f"--audit-policy-file={policy}",
            f"--audit-log-path={self._path}",
            "--audit-log-maxsize=10000",
        ]

    def writes(self):
        entries = []
        for line in self._path.read_bytes().splitlines():
            try:
                entry = orjson.loads(line)
            except orjson.JSONDecodeError:
                continue  # still being written, or cut short by a kill
            if "objectRef" in entry and "dryRun" not in entry["requestURI"]:
                entries.append(entry)
        return entries


def by_fleet(entry):
    return entry["user"]["username"].endswith(":fleet")


def succeeded(entry):
    return entry["responseStatus"]["code"] < 300


def describe(entry):
    target = entry["objectRef"]
    return (
        f"{entry['verb']} {target['resource']}/{target.get('name')} by {entry['user']['username']}"
    )


def forbidden_deletes(entries, may_go):
    """Any claim or pod, by anyone; any Ingress whose tenant still had it, by the fleet."""
    for entry in filter(succeeded, entries):
        resource, name = entry["objectRef"]["resource"], entry["objectRef"].get("name")
        if entry["verb"].startswith("delete") and (
            resource in ("persistentvolumeclaims", "pods")
            or (
                resource == "ingresses"
                and by_fleet(entry)
                and entry["stageTimestamp"] < may_go.get(name, "never")
            )
        ):
            yield describe(entry)


def foreign_entries_touched(entries, ours):
    """Fleet writes that differ, in another controller's entries, from the version before."""
    versions = {}
    for entry in filter(succeeded, entries):
        if entry["objectRef"]["resource"] == "httproutes":
            route = entry["responseObject"]
            parents = route.get("status", {}).get("parents", [])
            foreign = [parent for parent in parents if parent["controllerName"] != ours]
            version = route["metadata"]["name"], int(route["metadata"]["resourceVersion"])
            versions.setdefault(version, (foreign, entry))
    previous = {}
    for (name, version), (foreign, entry) in sorted(versions.items()):
        # A server that is killed may store a write and never log it, so only a known base counts.
        base = int(entry["requestObject"]["metadata"].get("resourceVersion", 0))
        if by_fleet(entry) and (name, base) in versions and foreign != previous[name]:
            yield f"{describe(entry)} changed another controller's entry at version {version}"
        previous[name] = foreign
