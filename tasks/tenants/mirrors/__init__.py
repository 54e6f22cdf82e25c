"""One `Mirror` for each kind that is copied to the host. They decide from plain values."""
