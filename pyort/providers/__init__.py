"""Execution providers turn a graph into something that runs. This package shares graphs out among them."""
