"""The Kubernetes API as raw JSON. Every update and delete carries a precondition."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import quote

import orjson

from tasks.runtime import errors
from tasks.runtime.identity import NAMESPACE, Identity
from tasks.runtime.kube.credentials import Credentials
from tasks.runtime.kube.stream import EventStream
from tasks.runtime.kube.transport import IDENTITY_PATH, Transport
from tasks.runtime.ledger.lease import current_claim
from tasks.runtime.settings import KubeSettings
from tasks.runtime.values.objects import (
    PODS,
    Object,
    Resource,
    dig,
    name_of,
    namespace_of,
    stamp_of,
    uid_of,
)

PAGE_SIZE = 500
_DISCOVERY_TTL = 60.0
_METADATA_ONLY = {"Accept": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"}


class Kube:
    def __init__(
        self,
        load: Callable[[], Credentials],
        settings: KubeSettings,
        *,
        patient: bool = False,
        admit: Callable[[Identity], None] | None = None,
    ) -> None:
        self.transport = Transport(load, settings, patient=patient, admit=admit)
        # An idle watch may get no bookmark. The server ends it first, so silence means a fault.
        self._watch_seconds = math.ceil(settings.watch_silence * 0.8)
        self._discovered: dict[Resource, tuple[Resource, float]] = {}

    def get(self, resource: Resource, namespace: str | None, name: str) -> Object:
        return self._call("get", "GET", resource, namespace, name)

    def find(self, resource: Resource, namespace: str | None, name: str) -> Object | None:
        """The object, or None when the server says by name that it does not exist."""
        try:
            return self.get(resource, namespace, name)
        except errors.NotFound:
            return None

    def pages(
        self,
        resource: Resource,
        namespace: str | None = None,
        *,
        labels: str = "",
        fields: str = "",
        metadata_only: bool = False,
    ) -> Iterator[Object]:
        """One consistent list in pages. Every item gets its `kind` and `apiVersion`."""
        resource = self.resolve(resource)
        query = {"limit": PAGE_SIZE, "labelSelector": labels, "fieldSelector": fields}
        headers = _METADATA_ONLY if metadata_only else None
        while True:
            page = self._call("list", "GET", resource, namespace, query=query, headers=headers)
            if "items" not in page:
                raise errors.ServerError(
                    f"Cannot list {resource.plural}: the reply is no list. Check the server's URL."
                )
            page["items"] = page["items"] or []
            for item in page["items"]:
                item["kind"], item["apiVersion"] = resource.kind, resource.api_version
            yield page
            query["continue"] = dig(page, "metadata", "continue")
            if not query["continue"]:
                return

    def list(
        self,
        resource: Resource,
        namespace: str | None = None,
        *,
        labels: str = "",
        fields: str = "",
    ) -> Iterator[Object]:
        for page in self.pages(resource, namespace, labels=labels, fields=fields):
            yield from page["items"]

    def watch(
        self,
        resource: Resource,
        namespace: str | None,
        version: str,
        *,
        labels: str = "",
        fields: str = "",
    ) -> EventStream:
        action = f"watch {resource.plural}"
        query = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": version,
            "timeoutSeconds": self._watch_seconds,
            "labelSelector": labels,
            "fieldSelector": fields,
        }
        path = _path(self.resolve(resource), namespace)
        return EventStream(
            action, self.transport.send(action, "GET", path, query=query, stream=True)
        )

    def create(self, resource: Resource, obj: Object, *, dry_run: bool = False) -> Object:
        resource = self.resolve(resource)
        body = {"apiVersion": resource.api_version, "kind": resource.kind, **obj}
        namespace = dig(obj, "metadata", "namespace")
        return self._call("create", "POST", resource, namespace, body=body, dry_run=dry_run)

    def update(self, resource: Resource, obj: Object, *, subresource: str = "") -> Object:
        """PUT an object that was read, if nobody has written it since."""
        if not obj["metadata"].get("resourceVersion"):
            raise ValueError("an update needs the resourceVersion that was read")
        return self._write("update", "PUT", resource, obj, subresource, body=obj)

    def patch(
        self,
        resource: Resource,
        obj: Object,
        changes: Object,
        *,
        subresource: str = "",
        dry_run: bool = False,
    ) -> Object:
        """Merge `changes` into an object that was read, if nobody has written it since."""
        version = obj["metadata"]["resourceVersion"]
        return self._write(
            "patch",
            "PATCH",
            resource,
            obj,
            subresource,
            body={
                **changes,
                "metadata": {**changes.get("metadata", {}), "resourceVersion": version},
            },
            headers={"Content-Type": "application/merge-patch+json"},
            dry_run=dry_run,
        )

    def json_patch(self, resource: Resource, obj: Object, values: Mapping[str, Any]) -> Object:
        """Set values at JSON pointers in an object that was read, if nobody has written it."""
        guarded = {**values, "/metadata/resourceVersion": obj["metadata"]["resourceVersion"]}
        return self._write(
            "patch",
            "PATCH",
            resource,
            obj,
            body=[{"op": "add", "path": path, "value": value} for path, value in guarded.items()],
            headers={"Content-Type": "application/json-patch+json"},
        )

    def delete(
        self,
        resource: Resource,
        obj: Object,
        *,
        unchanged: bool = False,
        propagation: str = "Background",
        grace_seconds: int | None = None,
    ) -> None:
        """Delete this very object, not a namesake; with `unchanged`, only this version of it."""
        preconditions = {"uid": uid_of(obj)}
        if unchanged:
            preconditions["resourceVersion"] = obj["metadata"]["resourceVersion"]
        body = {
            "preconditions": preconditions,
            "propagationPolicy": propagation,
            "gracePeriodSeconds": grace_seconds,
        }
        self._write("delete", "DELETE", resource, obj, body=body)

    def post(
        self,
        resource: Resource,
        obj: Object,
        subresource: str,
        body: Object,
        *,
        dry_run: bool = False,
    ) -> Object:
        """Create a subresource, such as a pod's eviction."""
        verb = f"create {subresource} of"
        return self._write(verb, "POST", resource, obj, subresource, body=body, dry_run=dry_run)

    def last_log_line(self, pod: Object, container: str) -> str:
        path = _path(PODS, namespace_of(pod), name_of(pod), "log")
        query = {"container": container, "tailLines": 1, "limitBytes": 1024}
        reply = self.transport.send(f"read the log of {name_of(pod)}", "GET", path, query=query)
        return reply.data.decode(errors="replace")

    def serves(self, resource: Resource) -> bool:
        try:
            self.resolve(replace(resource, version=None))
        except errors.NotServed:
            return False
        return True

    def resolve(self, resource: Resource) -> Resource:
        """The resource at a version that the server offers, its preferred one if possible."""
        if resource.version:
            return resource
        resolved, expires = self._discovered.get(resource, (resource, 0.0))
        if time.monotonic() > expires:
            resolved = self._discover(resource)
            self._discovered[resource] = (resolved, time.monotonic() + _DISCOVERY_TTL)
        return resolved

    def read(self, action: str, path: str) -> Object:
        """GET a path that is no resource, such as /version."""
        return _parsed(action, self.transport.send(action, "GET", path).data)

    def identify(self) -> tuple[Identity, errors.KubetendError | None]:
        """Which cluster this is; if the server does not say, by its address and CA, and why."""
        identity = self.transport.credentials.identity
        try:
            found = self.read(f"get Namespace {NAMESPACE}", IDENTITY_PATH)
        except (errors.ApiError, errors.Unreachable) as error:
            return identity, error
        return replace(identity, uid=dig(found, "metadata", "uid") or ""), None

    def _discover(self, resource: Resource) -> Resource:
        if not resource.group:
            return replace(resource, version="v1")
        action = f"use {resource.plural}.{resource.group}"
        # Versions come in order of preference.
        for offered in self.read(action, f"/apis/{resource.group}").get("versions", []):
            listed = self.read(action, f"/apis/{offered['groupVersion']}").get("resources", [])
            if any(each["name"] == resource.plural for each in listed):
                return replace(resource, version=offered["version"])
        raise errors.NotServed(f"Cannot {action}: the cluster does not serve it. Install its CRD.")

    def _write(
        self,
        verb: str,
        method: str,
        resource: Resource,
        obj: Object,
        subresource: str = "",
        **options: Any,
    ) -> Object:
        return self._call(
            verb, method, resource, namespace_of(obj), name_of(obj), subresource, **options
        )

    def _call(
        self,
        verb: str,
        method: str,
        resource: Resource,
        namespace: str | None,
        name: str | None = None,
        subresource: str = "",
        *,
        dry_run: bool = False,
        **options: Any,
    ) -> Object:
        shown = name or dig(options, "body", "metadata", "name")
        action = f"{verb} {resource.kind if shown else resource.plural}"
        if target := "/".join(filter(None, (namespace, shown))):
            action += f" {target}" if shown else f" in {target}"
        claim = None if method == "GET" or dry_run else current_claim.get()
        if claim:
            claim.lease.check()
        if dry_run:
            options["query"] = {"dryRun": "All"}
        path = _path(self.resolve(resource), namespace, name, subresource)
        reply = _parsed(action, self.transport.send(action, method, path, **options).data)
        if claim and method != "DELETE" and dig(reply, "metadata", "uid"):
            claim.written.append(stamp_of(reply))
        return reply


def _parsed(action: str, data: bytes) -> Object:
    try:
        reply = orjson.loads(data)
    except orjson.JSONDecodeError:
        reply = None
    if not isinstance(reply, dict):
        raise errors.ServerError(f"Cannot {action}: the reply is not JSON. Check the server's URL.")
    return reply


def _path(
    resource: Resource, namespace: str | None, name: str | None = None, subresource: str = ""
) -> str:
    path = f"/apis/{resource.api_version}" if resource.group else "/api/v1"
    if resource.namespaced and namespace:
        path += f"/namespaces/{_segment(namespace)}"
    path += f"/{resource.plural}"
    if name is not None:
        path += f"/{_segment(name)}"
    return f"{path}/{subresource}" if subresource else path


def _segment(name: str) -> str:
    if name in ("", ".", "..") or "/" in name or "%" in name:
        raise errors.BadInput(f"{name!r} cannot be the name of a Kubernetes object. Correct it.")
    return quote(name, safe="", errors="replace")
