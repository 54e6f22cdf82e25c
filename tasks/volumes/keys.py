"""Ledger keys: `KIND/NAMESPACE/NAME`. A TidbCluster's key stands for all of its StatefulSets."""

from tasks.runtime.errors import BadInput
from tasks.runtime.values.dns import is_label, is_name
from tasks.runtime.values.refs import ObjectRef

STATEFUL_SET = "StatefulSet"
TIDB_CLUSTER = "TidbCluster"
CLAIM = "PersistentVolumeClaim"
VOLUME = "storage"  # for a lone claim, it stands in for the name of a template

_KINDS = {kind.lower(): kind for kind in (STATEFUL_SET, TIDB_CLUSTER, CLAIM)}


def parse_key(text: str) -> ObjectRef:
    kind, _, place = text.partition("/")
    namespace, _, name = place.partition("/")
    if kind in _KINDS and is_label(namespace) and is_name(name):
        return ObjectRef(_KINDS[kind], namespace, name)
    raise BadInput(
        f"{text!r} names no object. Write KIND/NAMESPACE/NAME, where KIND is one of "
        f"{', '.join(_KINDS)}."
    )


def command_for(verb: str, key: ObjectRef) -> str:
    return f"kubetend volumes {verb} -n {key.namespace} {key.kind.lower()}/{key.name}"
