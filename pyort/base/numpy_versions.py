"""Holds what differs between the releases of numpy that pyort runs on."""

from __future__ import annotations

import numpy as np

NUMPY_VERSION = tuple(map(int, np.__version__.split(".")[:2]))
IS_NUMPY_1 = NUMPY_VERSION < (2, 0)

byte_bounds = (np if IS_NUMPY_1 else np.lib.array_utils).byte_bounds
