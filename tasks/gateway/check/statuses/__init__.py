"""The rules that give each kind its status."""
