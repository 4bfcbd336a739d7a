"""Selects the fast path of each node while the model loads, and stores the weights as that path reads them."""
