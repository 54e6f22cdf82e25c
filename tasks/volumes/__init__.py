"""Grows or retunes the volumes of a StatefulSet or a TidbCluster, pod by pod."""
