"""Moves a volume to a smaller disk or another class, by copying one replica at a time."""
