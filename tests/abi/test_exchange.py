import gc
import weakref

import numpy as np
import pytest

from pyort.abi import exchange
from pyort.base.addresses import address_of
from pyort.base.errors import InvalidArgument
from pyort.memory.values import Tensor
from support.models import open_session
from support.native import affine_model


def test_c_runs_a_session_from_python_on_the_same_memory(api):
    session, x = open_session(affine_model()), np.ones((2, 4), np.float32)
    c_session, c_x = exchange.handle_of(session), exchange.handle_of(Tensor.from_array(x))
    assert api.get("GetTensorData", c_x) == address_of(x)
    (c_y,) = api.run(c_session, {"x": c_x}, {"y": 0})
    y = exchange.value_from_handle(c_y).data()
    assert address_of(y) == api.get("GetTensorData", c_y)
    assert exchange.session_from_handle(c_session) is session

    allocator = api.get("CreateAllocator", c_session, api.get("CreateCpuMemoryInfo", 0, 0))
    figures = api.pairs(api.get("AllocatorGetStats", allocator))
    assert figures == {name: str(figure) for name, figure in session.allocator.statistics().items()}
    assert int(figures["InUse"]) >= y.nbytes

    api.table.ReleaseValue(c_y)
    np.testing.assert_array_equal(y, 3)


@pytest.mark.parametrize("by_c", [True, False])
def test_a_handle_keeps_its_object_until_it_is_released(api, by_c):
    handle = exchange.handle_of(open_session(affine_model()))
    gc.collect()
    session = weakref.ref(exchange.session_from_handle(handle))
    (api.table.ReleaseSession if by_c else exchange.release)(handle)
    assert session() is None
    with pytest.raises(InvalidArgument, match="already released"):
        exchange.session_from_handle(handle)


def test_wrong_objects_and_handles(api):
    with pytest.raises(InvalidArgument, match="this is a list"):
        exchange.handle_of([])
    with pytest.raises(InvalidArgument, match="must be a live OrtValue, but it is an OrtRunOptions"):
        exchange.value_from_handle(api.get("CreateRunOptions"))
