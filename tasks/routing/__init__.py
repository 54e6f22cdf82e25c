"""The routing system."""
