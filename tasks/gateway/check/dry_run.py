"""Asks the API server whether it would take the files' objects. Nothing is stored."""

from collections.abc import Iterable
from dataclasses import replace

from tasks.gateway.check.inventory import Flaw, Inventory, Key
from tasks.gateway.kinds import GRANTS, GROUP, JUDGED
from tasks.runtime import errors
from tasks.runtime.reading.manifests import Found
from tasks.runtime.reading.reader import Subscription
from tasks.runtime.values.dns import is_name
from tasks.runtime.values.objects import dig
from tasks.runtime.values.text import shorten

_RESOURCES = {each.kind: each for each in (*(kind.resource for kind in JUDGED), GRANTS)}
_KEPT = ("name", "labels", "annotations")


def ask(own: Subscription, objects: Iterable[Found], inventory: Inventory, default: str) -> None:
    """It asks to create each: the server validates an object before it looks for a namesake."""
    for obj, *_ in objects:
        group, _slash, version = str(obj.get("apiVersion")).partition("/")
        if group != GROUP or not is_name(version) or not (kind := _RESOURCES.get(obj["kind"])):
            continue
        home = str(dig(obj, "metadata", "namespace") or default) if kind.namespaced else ""
        item = inventory.get(Key(kind.kind, home, str(dig(obj, "metadata", "name"))))
        if not (kube := own.reader.kube) or not item or item.spec is None:
            continue
        metadata = {key: dig(obj, "metadata", key) for key in _KEPT} | {"namespace": home or None}
        body = {"metadata": metadata, "spec": obj.get("spec")}
        try:
            kube.create(replace(kind, version=version), body, dry_run=True)
        except errors.AlreadyExists:
            continue
        except errors.Denied:
            inventory.untried[item.key] = "A dry run takes the right to create it."
        except errors.NotFound:
            inventory.untried[item.key] = "A dry run takes its namespace, which does not exist."
        except errors.NotServed:
            text = f"apiVersion: the cluster does not serve {kind.kind} in {version}."
            inventory.refused.append(Flaw(item, text))
        except (errors.Transient, errors.Unauthorized):
            raise
        except errors.ApiError as error:
            inventory.refused.append(Flaw(item, f"The server says: {shorten(error.detail, 600)}"))
