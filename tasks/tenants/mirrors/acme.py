"""ACME's HTTP challenges, which cert-manager on the host answers under a tenant's host name."""

from collections.abc import Collection

from tasks.runtime.objects import Object, labels_of

_PATH = "/.well-known/acme-challenge/"
_SOLVER = "acme.cert-manager.io/http01-solver"


def is_solver(obj: Object) -> bool:
    return labels_of(obj).get(_SOLVER) == "true"


def challenges(spec: Object) -> list[str]:
    """An Ingress's challenge paths."""
    return [
        path["path"]
        for rule in spec.get("rules") or ()
        for path in _paths(rule)
        if path.get("path", "").startswith(_PATH)
    ]


def with_hosts_challenges(spec: Object, held: Object, copied: Collection[str]) -> Object:
    """The spec, keeping the challenge paths that the host put into the copy's spec `held`."""
    added = set(challenges(held)).difference(copied, challenges(spec))
    if not added:
        return spec
    kept: dict[str | None, list[Object]] = {}
    others = []
    for rule in held["rules"]:
        theirs = [path for path in _paths(rule) if path.get("path") in added]
        kept.setdefault(rule.get("host"), []).extend(theirs)
        if rest := [path for path in _paths(rule) if path not in theirs]:
            others.append({**rule, "http": {"paths": rest}})
        elif not theirs:
            others.append(rule)
    if {**held, "rules": others} == spec:
        return held
    rules = []
    for rule in spec.get("rules") or ():
        theirs = kept.pop(rule.get("host"), [])
        rules.append({**rule, "http": {"paths": theirs + _paths(rule)}} if theirs else rule)
    return {**spec, "rules": rules} if rules else spec


def _paths(rule: Object) -> list[Object]:
    return (rule.get("http") or {}).get("paths") or []
