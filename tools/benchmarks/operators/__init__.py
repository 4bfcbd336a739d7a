"""Every operator against ONNX Runtime, one at a time, at a small and at a realistic size.

`cases` says how a case is written, and `families` has a module of cases for each family. `catalog` collects them and
holds them against the registry. `report` races them and prints a table.
"""
