"""The tenants system."""
