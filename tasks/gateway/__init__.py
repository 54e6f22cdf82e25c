"""Explains Gateway API routes, and keeps the statuses of their objects true."""
