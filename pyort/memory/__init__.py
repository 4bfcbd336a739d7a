"""Element types, devices, allocators and the values that callers hold."""
