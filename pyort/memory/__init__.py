"""This package holds element types, devices, allocators and the values that callers hold."""
