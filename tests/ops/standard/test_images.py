import io
import sys

import numpy as np
import pytest
from PIL import Image

from pyort.base.errors import NotImplementedFeature
from support.microsoft import Draw
from support.models import run_node


def encoded(pixels, kind="PNG"):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind)
    return np.frombuffer(file.getvalue(), np.uint8)


def test_every_kind_of_pixel_becomes_the_format_asked_for():
    colors = Draw().octets(3, 5, 4)
    gray = colors[..., 0]
    np.testing.assert_array_equal(run_node("ImageDecoder", encoded(colors), pixel_format="BGR"), colors[..., 2::-1])
    np.testing.assert_array_equal(run_node("ImageDecoder", encoded(gray)), np.dstack([gray] * 3))
    deep = encoded(gray.astype(np.uint16) * 257)
    np.testing.assert_array_equal(run_node("ImageDecoder", deep, pixel_format="Grayscale"), gray[..., None])


def test_what_cannot_be_decoded_is_empty():
    pixels = Draw().octets(30, 30, 3)
    for stream in (encoded(pixels)[:200], encoded(pixels)[:0], encoded(pixels, "GIF")):
        assert run_node("ImageDecoder", stream).shape == (0, 0, 3)


def test_without_pillow_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL", None)
    with pytest.raises(NotImplementedFeature, match=r"pyort\[image\]"):
        run_node("ImageDecoder", np.zeros(1, np.uint8))
