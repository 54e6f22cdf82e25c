"""Says which endpoints each node sends a Service's traffic to, and why."""
