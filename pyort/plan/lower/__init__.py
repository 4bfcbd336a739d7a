"""Lowers nodes to a plan, with the values of a real run as examples."""
