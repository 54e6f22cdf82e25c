"""What the fleet does: one package per system, on a shared runtime."""
