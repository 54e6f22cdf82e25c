"""`kubetend tenants`: parses arguments and prints results."""
