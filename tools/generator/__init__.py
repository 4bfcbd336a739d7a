"""Makes the shim's tables and Python's view of the ABI from include/. The build runs it."""
