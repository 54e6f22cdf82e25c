"""The etcd system."""
