"""Where TiDB Operator keeps each component's volumes."""

from tasks.runtime.objects import Resource

TIDB_CLUSTERS = Resource("pingcap.com", "v1alpha1", "tidbclusters", "TidbCluster")
EVICT_LEADER = "tidb.pingcap.com/evict-leader-for-resize"
