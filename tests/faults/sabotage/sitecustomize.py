"""On PYTHONPATH, this removes the precondition from updates, which the fault run must notice."""

from tasks.runtime.kube import Kube
from tasks.runtime.objects import name_of, namespace_of

guarded_update = Kube.update


def blind_update(self, resource, obj, **options):
    latest = self.get(resource, namespace_of(obj), name_of(obj))["metadata"]["resourceVersion"]
    metadata = {**obj["metadata"], "resourceVersion": latest}
    return guarded_update(self, resource, {**obj, "metadata": metadata}, **options)


Kube.update = blind_update
