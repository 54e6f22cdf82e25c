"""The ledger, which decides when a key is sent, and the leases of running messages."""
