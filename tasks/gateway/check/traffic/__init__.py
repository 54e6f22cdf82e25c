"""Which rule takes a request: traces, shadowed rules and takeovers."""
