"""The processes that run the systems, and the command line."""
