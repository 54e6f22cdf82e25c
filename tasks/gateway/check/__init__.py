"""Computes Gateway API statuses and explains faults. Only `reading.py` does I/O."""
