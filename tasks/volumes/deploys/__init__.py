"""What keeps a deploy working after a change, and keeps it from undoing a request."""
