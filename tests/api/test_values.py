import gc

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

import pyort
from pyort import OrtValue
from support.models import assert_same, make_model


def test_a_value_shares_its_array_and_keeps_it_alive(ort):
    x = np.arange(6, dtype=np.int32).reshape(2, 3)
    value = ort.OrtValue.ortvalue_from_numpy(x)
    assert (value.shape(), value.data_type(), value.element_type()) == ([2, 3], "tensor(int32)", TensorProto.INT32)
    assert (value.data_ptr(), value.tensor_size_in_bytes(), value.device_name()) == (x.ctypes.data, 24, "cpu")
    assert (value.has_value(), value.is_tensor(), value.is_tensor_sequence()) == (True, True, False)
    x[0, 0] = 9
    del x
    gc.collect()
    assert np.asarray(value).tolist() == [[9, 1, 2], [3, 4, 5]]


def test_setting_an_arrays_shape_leaves_the_value_alone():
    x = np.zeros((2, 3))
    value = OrtValue.ortvalue_from_numpy(x)
    x.shape = value.numpy().shape = (6,)
    assert value.numpy().shape == (2, 3)


@pytest.mark.parametrize("element_type", [np.float32, TensorProto.FLOAT])
def test_allocating_and_updating(ort, element_type):
    value, x = ort.OrtValue.ortvalue_from_shape_and_type([2, 2], element_type), np.eye(2, dtype=np.float32)
    address = value.data_ptr()
    value.update_inplace(x)
    assert_same(value.numpy(), x)
    value.update_inplace(ort.OrtValue.ortvalue_from_numpy(2 * x))
    assert_same(value.numpy(), 2 * x)
    assert value.data_ptr() == address
    with pytest.raises(RuntimeError):
        value.update_inplace(x[0])
    with pytest.raises(TypeError):
        value.update_inplace(x.tolist())


def test_an_update_of_another_type_or_of_read_only_memory_is_refused():
    with pytest.raises(RuntimeError, match=r"tensor\(int32\).*tensor\(float\)"):
        OrtValue.ortvalue_from_shape_and_type([1], np.float32).update_inplace(np.ones(1, np.int32))
    with pytest.raises(RuntimeError, match="read-only"):
        OrtValue.ortvalue_from_numpy(np.frombuffer(b"a", np.uint8)).update_inplace(np.ones(1, np.uint8))


def test_what_cannot_be_made(ort):
    for mistake in (
        lambda: ort.OrtValue.ortvalue_from_numpy([1.0]),
        lambda: ort.OrtValue.ortvalue_from_numpy(np.ones(1), "cann"),
        lambda: ort.OrtValue.ortvalue_from_shape_and_type([-1], np.float32),
        lambda: ort.OrtValue.ortvalue_from_shape_and_type([1], 99),
        lambda: ort.OrtValue.ortvalue_from_numpy_with_onnx_type(np.ones(2, np.uint16), TensorProto.FLOAT),
    ):
        with pytest.raises(RuntimeError):
            mistake()


def test_bits_read_as_another_type(ort):
    bits = np.array([1.5, -2], ml_dtypes.bfloat16).view(np.uint16)
    value = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, TensorProto.BFLOAT16)
    assert (value.data_type(), value.data_ptr()) == ("tensor(bfloat16)", bits.ctypes.data)
    ports = [helper.make_tensor_value_info("x", TensorProto.BFLOAT16, [2])]
    model = make_model([helper.make_node("Cast", ["x"], ["y"], to=TensorProto.FLOAT)], ports, ["y"])
    assert ort.InferenceSession(model.SerializeToString()).run(None, {"x": value})[0].tolist() == [1.5, -2]


def test_narrow_types_are_packed():
    value = OrtValue.ortvalue_from_shape_and_type([3], TensorProto.INT4)
    value.update_inplace(np.array([-8, 7, 1], ml_dtypes.int4))
    assert (value.tensor_size_in_bytes(), value.numpy().tolist()) == (2, [-8, 7, 1])


def test_a_sequence(ort):
    x = np.ones(2, np.float32)
    model = make_model([helper.make_node("SequenceConstruct", ["x", "x"], ["y"])], {"x": x}, ["y"])
    session = ort.InferenceSession(model.SerializeToString())
    (y,) = session.run_with_ort_values(None, {"x": ort.OrtValue.ortvalue_from_numpy(x)})
    assert (y.data_type(), y.is_tensor(), y.is_tensor_sequence()) == ("seq(tensor(float))", False, True)
    with pytest.raises(RuntimeError):
        y.numpy()


def test_device_memory_is_reached_only_through_its_transfer(device, session):
    x = np.ones((1, 4), np.float32)
    value = OrtValue(device.tensor(x))
    value.update_inplace(2 * x)
    assert_same(value.numpy(), 2 * x)
    assert_same(session.run(None, {"x": value}), [5 * x])
    assert_same(session.run_with_ort_values(None, {"x": value})[0].numpy(), 5 * x)


def test_memory_goes_back_with_the_last_view():
    before = pyort.get_allocator_statistics()["InUse"]
    view = OrtValue.ortvalue_from_shape_and_type([1000], np.uint8).numpy()[1:]
    assert pyort.get_allocator_statistics()["InUse"] >= before + 1000
    assert not view.any()
    del view
    assert pyort.get_allocator_statistics()["InUse"] <= before
