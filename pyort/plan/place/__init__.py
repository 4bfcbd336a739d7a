"""Gives buffers their places and sizes their registers, and encodes a plan as the words that C replays."""
