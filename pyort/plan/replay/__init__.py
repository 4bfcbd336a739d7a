"""Runs plans: their encoding for the interpreter, the sites that choose among them, and the state of a run."""
