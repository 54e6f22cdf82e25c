"""What commands do: find, check, submit, report on and cancel requests."""
