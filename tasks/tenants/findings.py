"""Tenants' trouble as findings. No I/O."""

from dataclasses import replace

import orjson

from tasks.runtime.findings.finding import Code, Finding
from tasks.runtime.findings.report import NotChecked
from tasks.runtime.outcome import Outcome, refused
from tasks.runtime.values.objects import Object
from tasks.runtime.values.refs import ObjectRef
from tasks.runtime.values.text import plural
from tasks.tenants import codes, rules
from tasks.tenants.differences import Kind, key_in
from tasks.tenants.mirrors.kinds import MIRRORS
from tasks.tenants.names import Key
from tasks.tenants.rules import Refusal

MORE_OPEN = "Its copy admits requests that the tenant restricts."
_OUT_OF_SERVICE = (
    "The copy would admit requests that the tenant restricts, so {} of it is withheld."
)


def about_object(kind: str, key: Key, message: str) -> Finding:
    """The subject is the copy's place on the host, which is what `-n` selects."""
    if kind == "stray":  # its key already names that place
        return codes.CODES[kind].about(ObjectRef(key.kind, key.namespace, key.name), message)
    origin = f"Tenant {key.tenant}, {key.namespace}/{key.name}"
    place = ObjectRef(key.kind, key.host_namespace, key.name)
    return codes.CODES[kind].about(place, f"{origin}: {message}")


def of_difference(tenant: str, shown: Object) -> Finding:
    """From its JSON, with each field as `actual -> wanted`."""

    def text(value: object) -> str:
        return "absent" if value is None else orjson.dumps(value).decode()

    fields = (f"{f['path']}: {text(f['actual'])} -> {text(f['wanted'])}" for f in shown["fields"])
    message = f"{shown['message']} {'; '.join(fields)}".rstrip()
    finding = about_object(shown["kind"], key_in(tenant, shown), message)
    if shown["managedBy"] == "kubetend":
        return finding
    return replace(finding, action="See VirtualCluster's syncer: kubetend never changes its copy.")


def contested(key: Key, keys: list[str]) -> Finding:
    message = f"Something on the host keeps changing {', '.join(keys)}, so repairs are slowed."
    return about_object(codes.CONTESTED.name, key, message)


def of_refusal(
    why: Refusal, copy: Object | None, *, exposed: bool = False
) -> list[tuple[Kind, str]]:
    if why.reason == rules.PATH_WITHHELD:
        found: list[tuple[Kind, str]] = [("withheld", str(why))]
    else:
        found = [("refused", str(why))]
        if share := rules.withheld(copy):
            found.append(("withheld", _OUT_OF_SERVICE.format(share)))
    return [*found, ("exposed", MORE_OPEN)] if exposed else found


def refusal(
    key: Key, why: Refusal, copy: Object | None = None, *, exposed: bool = False
) -> Outcome:
    found = [about_object(kind, key, text) for kind, text in of_refusal(why, copy, exposed=exposed)]
    return refused(str(why), reason=why.reason).with_findings(found)


def why_stale(key: Key, original: Object | None, copy: Object) -> tuple[Kind, str]:
    kind = MIRRORS[key.kind].resource.kind
    if original is None:
        return "orphan", f"The tenant no longer has this {kind}."
    if rules.is_copy_of(original, copy):
        return "orphan", f"The host no longer has a use for this {kind}."
    return "uid-mismatch", f"The copy was made from an earlier {kind} of this name."


def stale(key: Key, original: Object | None, copy: Object) -> Outcome:
    kind, why = why_stale(key, original, copy)
    outcome = refused(f"{why} See the next patrol.", reason="StaleCopy")
    return outcome.with_findings([about_object(kind, key, why)])


def unchecked(gap: NotChecked) -> Finding:
    subject = ObjectRef("check", "", gap.what.split()[-1])
    return codes.UNCHECKED.about(subject, f"{gap.what} are not read. {gap.why}", gap.action)


def about_tenant(code: Code, tenant: str, message: str, action: str = "") -> Finding:
    return code.about(ObjectRef("tenant", "", tenant), message, action)


def departed(tenant: str, copies: int) -> Finding:
    return about_tenant(
        codes.DEPARTED,
        tenant,
        f"It is no longer a tenant, and has left {plural(copies, 'copy', 'copies')} on the host.",
        f"Run `kubetend tenants offboard {tenant}`, or make it a tenant again.",
    )
