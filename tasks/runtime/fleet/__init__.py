"""The running fleet, as commands and metrics see it through Redis."""
