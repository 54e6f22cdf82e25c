"""cert-manager on the host: the Secrets that it issues, and the challenges that it answers."""

from collections.abc import Collection

from tasks.runtime.values.objects import Object, annotations_of, labels_of

_PATH = "/.well-known/acme-challenge/"
_SOLVER = "acme.cert-manager.io/http01-solver"
_ISSUERS = {"cert-manager.io/cluster-issuer", "cert-manager.io/issuer", "kubernetes.io/tls-acme"}
_ISSUED = "cert-manager.io/certificate-name"


def asks_issuer(ingress: Object) -> bool:
    return not _ISSUERS.isdisjoint(annotations_of(ingress))


def without_issuer(ingress: Object) -> Object:
    kept = {key: value for key, value in annotations_of(ingress).items() if key not in _ISSUERS}
    return {**ingress, "metadata": {**ingress["metadata"], "annotations": kept}}


def is_issued(secret: Object) -> bool:
    """Whether cert-manager has written this host Secret. No annotation is copied to one."""
    return _ISSUED in annotations_of(secret)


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
