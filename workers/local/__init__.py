"""A fleet on this machine: child processes, an embedded Redis, downloaded programs."""
