"""Comparing all of a tenant with the host: surveys, patrols and dry runs."""
