import onnxruntime
import pytest

import pyort
from support.native import affine_model
from support.scrambled_device import ScrambledDevice


@pytest.fixture(params=[pyort, onnxruntime], ids=lambda package: package.__name__)
def ort(request):
    """A test that takes this runs on the real package too, which proves that it expects the right thing."""
    onnxruntime.set_default_logger_severity(4)
    return request.param


@pytest.fixture
def affine(ort):
    """y = 2x + 1 for x of shape [batch, 4]."""
    return ort.InferenceSession(affine_model().SerializeToString())


@pytest.fixture
def session():
    """`affine`, on pyort alone."""
    return pyort.InferenceSession(affine_model().SerializeToString())


@pytest.fixture
def device():
    with ScrambledDevice().registered() as device:
        yield device
