"""The CPU's planner: prepacking, lowering to kernel calls, buffer offsets and replay."""
