"""The operators that rewrites make, by family."""
