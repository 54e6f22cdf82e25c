"""Reads a cluster or a dump into the inventory."""
