"""How soon a compiled model gives its first result, and how much memory its workers take together."""
