"""Writes the Gateway API statuses that controllers publish, and keeps them true."""
