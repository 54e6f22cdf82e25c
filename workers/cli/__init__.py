"""The `kubetend` command. Each module is imported only when one of its commands runs."""
