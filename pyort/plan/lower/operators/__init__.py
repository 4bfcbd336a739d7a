"""The fast paths of operators, by family."""
