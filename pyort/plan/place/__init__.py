"""Gives a plan's buffers their places in the workspace."""
