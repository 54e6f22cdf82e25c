"""`kubetend gateway`: parses arguments and prints results."""
