"""The gateway system."""
