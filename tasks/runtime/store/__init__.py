"""Redis, and the values that we keep there."""
