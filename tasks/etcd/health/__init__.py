"""What an operator should know about a cluster, and what to do about it. No I/O."""
