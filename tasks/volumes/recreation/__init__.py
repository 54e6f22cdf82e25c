"""Replacing a StatefulSet under its running pods, to change its volume templates."""
