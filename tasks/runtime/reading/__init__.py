"""Reads objects from files, from the cluster, or from files laid over the cluster."""
