"""`kubetend volumes`: parses arguments and prints results."""
