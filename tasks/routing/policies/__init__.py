"""NetworkPolicies: who may connect to whom, and which rule decides."""
