"""`kubetend routing`: parses arguments and prints results."""
