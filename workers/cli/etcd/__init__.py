"""`kubetend etcd`: parses arguments and prints results."""
