"""Says which build of the package this is."""

from pyort import __version__, cuda_version, package_name

__all__ = ["__version__", "cuda_version", "package_name"]
