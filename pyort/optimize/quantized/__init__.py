"""Turns a graph with QuantizeLinear and DequantizeLinear into one that computes on integers. See `passes`."""
