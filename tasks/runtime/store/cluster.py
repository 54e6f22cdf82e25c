"""Which cluster the fleet on this Redis serves.

`<prefix>:cluster` holds its Identity. The first leader or worker writes it, and each heartbeat
does if it is lost. It never expires, because the statuses and keys beside it are about that
cluster even while no fleet runs. Until it is back, commands have nothing to compare with.
"""

from tasks.runtime.errors import WrongCluster
from tasks.runtime.identity import NAMESPACE, Identity
from tasks.runtime.store.connection import Store, decode, encode


def served_cluster(store: Store) -> Identity | None:
    text = store.redis.get(store.key("cluster"))
    return Identity(**decode(text)) if text else None


def claim(store: Store, own: Identity | None, *, refresh: bool = False) -> None:
    """Raises WrongCluster unless the fleet serves this cluster, or none yet.

    `refresh` also brings its address and CA up to date, for those who may not read the UID.
    """
    key, served = store.key("cluster"), served_cluster(store)
    if served is None:
        if own and not store.redis.set(key, encode(vars(own)), nx=True):
            claim(store, own)
        return
    if not (own and (same := served.is_same(own))):
        if own is None:
            cause = "this process has no cluster. Give it that cluster's kubeconfig"
        elif same is None:
            cause = (
                f"this process has {own}, which may be another. "
                f"See that it reaches its cluster, and may get namespace {NAMESPACE}"
            )
        else:
            cause = f"this process has {own}. Give it the fleet's context"
        raise WrongCluster(
            f"The fleet on Redis at {store.address} serves {served}, but {cause}. "
            "A fleet for another cluster, or a rebuilt one, needs an empty Redis database or "
            "another `redis_prefix`."
        )
    if own.uid and own != served and (refresh or not served.uid):
        store.redis.set(key, encode(vars(own)))
