"""Plain values and what can be read off them: objects, names, sizes, times and text."""
