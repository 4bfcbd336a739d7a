"""Runs a model on pyort and on another runtime, each in a process of its own, and judges the results."""
