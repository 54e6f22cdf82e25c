"""Says which features each etcd cluster supports, and what else its operator should know."""
