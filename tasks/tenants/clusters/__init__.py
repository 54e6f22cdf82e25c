"""The tenants and the host: who they are, how to reach them, and that they stay the same."""
