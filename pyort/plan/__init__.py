"""The CPU's engine. Its folders are its stages: select and packing at load, then lower, place and replay in a run."""
