"""Which requests change when Ingresses become routes. Only `reading` and `logs` do I/O."""
