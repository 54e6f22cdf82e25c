"""Plain objects for the pure rules."""

from workers.sandbox import samples


def claim(request, capacity=None, storage_class="old", vac=None, annotations=None, ordinal=0):
    spec = samples.claim_template("", request, storageClassName=storage_class)["spec"]
    status = {"phase": "Bound", "capacity": {"storage": capacity or request}}
    return {
        "metadata": {"name": f"data-db-{ordinal}", "annotations": annotations or {}},
        "spec": {**spec, "volumeAttributesClassName": vac},
        "status": {**status, "currentVolumeAttributesClassName": vac},
    }
