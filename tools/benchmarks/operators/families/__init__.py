"""Each module is a family, and lists its `CASES`: the types, ranks and attributes that real models use."""
