"""What differs from one kind of object to the next: where it asks, and how it evicts."""
