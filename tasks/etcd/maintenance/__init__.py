"""The routine repair: snapshot, compact, defragment and disarm, one safe step at a time."""
