"""What kube-proxy should program, for each Service port and node."""
