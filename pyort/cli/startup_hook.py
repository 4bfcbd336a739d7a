"""Makes `import onnxruntime` give pyort. `pyort enable` copies this into site-packages, with a .pth that imports it.

Every Python of the environment runs it at its start, so it imports nothing yet. Without pyort, it changes nothing.
Copies outlive upgrades of pyort, so `package_spec` keeps its name. This is format 1.
"""

import sys


class _Finder:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> object:
        if name != "onnxruntime":
            return None
        try:
            from pyort.api.alias import package_spec
        except ModuleNotFoundError as error:
            if error.name not in ("pyort", "pyort.api", "pyort.api.alias"):
                raise
            return None
        return package_spec()


if __name__ == "_pyort_enabled":
    sys.meta_path.insert(0, _Finder)  # type: ignore[arg-type]
