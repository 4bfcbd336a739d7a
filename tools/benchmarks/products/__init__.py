"""Matrix products and convolutions, one operator at a time, against ONNX Runtime and against the machine's limits.

`operators` writes a model for each kind of product. `catalog` lists the shapes. `report` races them and prints a table.
"""
