"""A throwaway local cluster: a real control plane and Redis, with stand-ins for the nodes."""
