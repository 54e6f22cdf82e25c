"""Reads settings and users' files."""
