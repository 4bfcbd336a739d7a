"""Loads the types of `_frames.pyi`, whose module shares a library file with the kernels and their thread pool."""

from __future__ import annotations

from importlib.util import module_from_spec, spec_from_file_location
from typing import TYPE_CHECKING, Any

from pyort.kernels import _native

if TYPE_CHECKING:
    from pyort.kernels._frames import Frame as Frame
    from pyort.kernels._frames import IdleFrames as IdleFrames
    from pyort.kernels._frames import Runner as Runner
else:
    _specification: Any = spec_from_file_location("pyort.kernels._frames", _native.__file__)
    _module = module_from_spec(_specification)
    _specification.loader.exec_module(_module)
    Frame, IdleFrames, Runner = _module.Frame, _module.IdleFrames, _module.Runner
