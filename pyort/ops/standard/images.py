"""ImageDecoder, which needs Pillow."""

from __future__ import annotations

import io
from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument, NotImplementedFeature
from pyort.base.interrupts import pass_on_interrupt
from pyort.graph.dims import Shape, unknown_dim
from pyort.memory.element_types import UINT8, name_of
from pyort.ops.operands import Array, Integer
from pyort.ops.registry import op
from pyort.ops.rules import Operand, fixed_type, require_rank
from pyort.ops.standard.lookup import require_choice

_CHANNELS = {"RGB": 3, "BGR": 3, "Grayscale": 1}
# Only those that ONNX lists: among Pillow's others are some that start programs.
_FORMATS = ("BMP", "JPEG", "JPEG2000", "PNG", "PPM", "TIFF", "WEBP")


def _pillow() -> Any:
    try:
        from PIL import Image
    except ImportError:
        raise NotImplementedFeature("decoding images needs Pillow: pip install 'pyort[image]'") from None
    return Image


def _checked_format(*, pixel_format: str = "RGB") -> str:
    require_choice("'pixel_format'", pixel_format, _CHANNELS)
    _pillow()
    return pixel_format


def _image_shape(stream: Operand, *, pixel_format: str) -> Shape:
    require_rank(stream, 1, "an encoded stream")
    return unknown_dim(), unknown_dim(), _CHANNELS[pixel_format]


@op("ImageDecoder", since=20, dtype=fixed_type(UINT8), shape=_image_shape, prepare=_checked_format)
def decode_image(stream: Integer, *, pixel_format: str) -> Array:
    """What can't be decoded gives an image without pixels, as does one past Pillow's limit of size."""
    channels, pillow = _image_shape(stream, pixel_format=pixel_format)[2], _pillow()
    if stream.dtype != UINT8:
        raise InvalidArgument(f"expected a stream of uint8, got one of {name_of(stream.dtype)}")
    try:
        with pillow.open(io.BytesIO(stream.tobytes()), formats=_FORMATS) as image:
            if image.mode.startswith("I"):  # 16 bits of gray, which `convert` would clip
                return np.repeat(np.clip(np.asarray(image) >> 8, 0, 255).astype(UINT8)[..., None], channels, 2)
            pixels = np.atleast_3d(np.asarray(image.convert("L" if channels == 1 else "RGB")))
    except MemoryError:
        raise
    except Exception as error:  # each of Pillow's decoders has errors of its own
        pass_on_interrupt(error)
        return np.empty((0, 0, channels), UINT8)
    return pixels[..., ::-1] if pixel_format == "BGR" else pixels
