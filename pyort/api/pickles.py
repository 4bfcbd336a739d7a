"""Every stored pickle of a session names `restore` by this path, so the module must keep its name."""

from pyort.api.session import restore

__all__ = ["restore"]
