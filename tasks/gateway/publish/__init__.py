"""Stores the statuses that controllers publish, writes them, and keeps them true."""
