"""Computes the statuses of the controllers in `gateway.compute`."""
