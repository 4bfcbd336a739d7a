"""Operators: a numpy definition and the rules for types and shapes, in one package per domain."""
