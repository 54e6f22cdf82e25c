"""What a claim's StorageClass and VolumeAttributesClass allow. No I/O."""

from collections.abc import Mapping

from tasks.runtime.errors import BadInput, Refused
from tasks.runtime.values.objects import Object, name_of
from tasks.runtime.values.text import did_you_mean
from tasks.volumes.annotations import Want
from tasks.volumes.claims import class_of

Classes = Mapping[str, Object] | None  # by name; None if we may not read them


def route_class_change(claim: Object, wanted: str | None, classes: Classes) -> str | None:
    """A claim's class is immutable, so a change goes through the attributes class of that name."""
    attributes = claim["spec"].get("volumeAttributesClassName")
    was_routed = attributes in (classes or {})
    return wanted if was_routed or wanted != class_of(claim) else None


def class_obstacle(claim: Object, classes: Classes) -> str:
    """Why its class keeps a claim from growing. Where they cannot be read, a dry run tells."""
    if classes is None:
        return ""
    if (found := classes.get(class_of(claim) or "")) is None:
        return (
            f"Claim {name_of(claim)} has no existing StorageClass, so it cannot grow. "
            "Copy it to one with `kubetend volumes move --storage-class`."
        )
    if not found.get("allowVolumeExpansion"):
        return (
            f"Claim {name_of(claim)} has class {class_of(claim)}, which cannot expand. "
            "Set allowVolumeExpansion on that class, if its driver supports it, or copy it to a "
            "larger disk with `kubetend volumes move`."
        )
    return ""


def check_classes(name: str, want: Want, template: Object, classes: Classes) -> None:
    if "" in (want.attributes_class, want.storage_class):
        raise BadInput(f"The class for {name} is empty, and none can be unset. Name one.")
    if want.storage_class in (None, class_of(template)):
        return
    if classes is not None and want.storage_class not in classes:
        advice = did_you_mean(str(want.storage_class), classes)
        raise Refused(f"There is no StorageClass {want.storage_class!r}. {advice}")
    is_a_change = class_of(template) is not None
    if is_a_change and want.attributes_class not in (None, want.storage_class):
        raise Refused(
            f"Class {want.storage_class} for {name} is applied through the attributes class of "
            f"that name, so it cannot be combined with {want.attributes_class}. Ask for one."
        )


def attributes_obstacle(
    claim: Object, target: str, want: Want, classes: Classes, attributes_classes: Classes
) -> str:
    """Why a claim cannot take the attributes class `target`."""
    if attributes_classes is None:
        return ""
    attributes = attributes_classes.get(target)
    if attributes is None and not want.attributes_class:
        return (
            f"Claim {name_of(claim)} cannot move to another class. Create a VolumeAttributesClass "
            f"named {target} to give it that class's speed. For another zone or driver, or a class "
            "that can expand, copy it with `kubetend volumes move`."
        )
    if attributes is None:
        advice = did_you_mean(target, attributes_classes)
        return f"There is no VolumeAttributesClass {target!r}. {advice}"
    drivers = {attributes["driverName"]}
    if new_class := (classes or {}).get(want.storage_class or ""):
        drivers.add(new_class["provisioner"])
    own = (classes or {}).get(class_of(claim) or "")
    if own and (others := drivers - {own["provisioner"]}):
        return (
            f"Claim {name_of(claim)} belongs to driver {own['provisioner']}, but {target} is for "
            f"{min(others)}. Choose a class of the same driver, or use `kubetend volumes move`."
        )
    return ""
