"""A user's edits, beside controllers and a fleet that may write the same object at any moment."""

from tasks.runtime.values.objects import name_of
from tests.support.waiting import eventually


def past_conflicts(write):
    """Repeats a read and write that another writer came between, as the server's error advises.

    `kubectl replace` and `helm upgrade --force` are such a pair, and do not repeat it themselves.
    """

    def attempt():
        try:
            return [write()]
        except Exception as error:
            if "the object has been modified" not in str(error):
                raise

    return eventually(attempt)[0]


def edit(kube, resource, obj, changes, subresource=""):
    """Merges `changes` into the object of this name, whatever its version is by now."""

    def patch():
        current = kube.get(resource, obj["metadata"].get("namespace"), name_of(obj))
        return kube.patch(resource, current, changes, subresource=subresource)

    return past_conflicts(patch)
