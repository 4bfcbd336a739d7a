"""Tells the build which further dependencies suit the Python that a wheel is for. No marker can ask for the GIL."""

import sys


def dynamic_metadata(settings, project):
    """RE2 has no wheel for a free-threaded Python, so there it stays an extra."""
    return {"dependencies": [] if "t" in sys.abiflags else project["optional-dependencies"]["regex"]}


def dynamic_wheel(settings):
    return {"dependencies": True}
