"""The searches for token sequences that the operators of `microsoft/search.py` run."""
