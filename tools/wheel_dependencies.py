"""Tells the build which further dependencies suit the Python that a wheel is for. No marker can ask for the GIL."""

import platform
import sys


def dynamic_metadata(settings, project):
    """RE2 has no wheel for a free-threaded Python or for musl, so there it stays an extra."""
    has_wheel = "t" not in sys.abiflags and platform.libc_ver()[0] == "glibc"
    return {"dependencies": project["optional-dependencies"]["regex"] if has_wheel else []}


def dynamic_wheel(settings):
    return {"dependencies": True}
