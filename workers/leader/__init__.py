"""The leader process: the election, and the duties of the one that wins it."""
