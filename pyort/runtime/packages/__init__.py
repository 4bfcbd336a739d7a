"""Model packages: folders that hold a model in variants for several providers."""
