"""The fields in which one copy and its original have drifted apart, in each direction."""

from collections.abc import Iterator

from tasks.runtime.values.objects import Object, annotations_of, labels_of
from tasks.tenants import rules
from tasks.tenants.differences import Kind
from tasks.tenants.mirrors.contract import Mirror, Site
from tasks.tenants.tenant import Tenant

Drift = tuple[Kind, str, list[Object]]


def downward(mirror: Mirror, wanted: Object, copy: Object) -> Iterator[Drift]:
    if not mirror.has_content(wanted, copy):
        yield "spec", "The copy's spec differs.", list(mirror.content_differences(wanted, copy))
    if fields := [
        *rules.differences("metadata.labels", labels_of(wanted), labels_of(copy)),
        *rules.differences("metadata.annotations", annotations_of(wanted), annotations_of(copy)),
    ]:
        yield "metadata", "The copy's metadata differs.", fields


def upward(site: Site, tenant: Tenant, original: Object, copy: Object) -> Iterator[Drift]:
    if rules.withheld(copy) == "all":
        return
    if status := site.status_up(tenant, original, copy):
        fields = rules.differences("status", status, original.get("status"))
        yield "status", "The tenant's status differs from the copy's.", list(fields)
    if changes := rules.metadata_up(tenant, original, copy):
        present = {part: original["metadata"].get(part) or {} for part in changes}
        merged = {part: present[part] | keys for part, keys in changes.items()}
        fields = rules.differences("metadata", merged, present)
        yield "transparent", "The tenant lacks the host's keys.", list(fields)
