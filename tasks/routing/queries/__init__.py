"""The questions that a user can ask, other than the audit."""
