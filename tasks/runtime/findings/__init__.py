"""What is wrong, and what was not checked, in the one shape that every system reports."""
