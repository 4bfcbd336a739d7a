"""Runs plans, and does what the native replay cannot: planning, allocating and operators in Python."""
