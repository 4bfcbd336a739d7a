"""Loads the types of `_frames.pyi`, whose module shares a library file with the kernels and their thread pool."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pyort.base.libraries import module_in_library
from pyort.kernels import _native

if TYPE_CHECKING:
    from pyort.kernels._frames import Anchor as Anchor
    from pyort.kernels._frames import Frame as Frame
    from pyort.kernels._frames import IdleFrames as IdleFrames
    from pyort.kernels._frames import Runner as Runner
    from pyort.kernels._frames import call_before_long_work as call_before_long_work
else:
    _module = module_in_library("pyort.kernels._frames", _native)
    Anchor, Frame, IdleFrames, Runner = _module.Anchor, _module.Frame, _module.IdleFrames, _module.Runner
    call_before_long_work = _module.call_before_long_work
