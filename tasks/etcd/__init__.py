"""Judges etcd clusters, and does their routine repair."""
