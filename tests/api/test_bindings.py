import gc

import numpy as np
import pytest
from onnx import TensorProto, helper

import pyort
from pyort import OrtValue
from support.models import assert_same, make_model, tensor_info

X = np.arange(8, dtype=np.float32).reshape(2, 4)


def bound(session, x=X, output="y"):
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_output(output)
    return binding


def test_a_bound_array_is_read_by_each_run_and_the_output_stays_in_place(affine):
    x = X.copy()
    binding = bound(affine, x)
    assert not binding.get_outputs()[0].has_value()
    affine.run_with_iobinding(binding)
    (y,), (first,) = binding.get_outputs(), binding.copy_outputs_to_cpu()
    x += 1
    binding.synchronize_inputs()
    affine.run_with_iobinding(binding)
    binding.synchronize_outputs()
    assert_same([first, y.numpy()], [2 * X + 1, 2 * X + 3])
    assert binding.get_outputs()[0].data_ptr() == y.data_ptr()


def test_binding_an_output_again_leaves_the_last_result_alone(affine):
    binding = bound(affine)
    affine.run_with_iobinding(binding)
    (first,) = binding.get_outputs()
    binding.bind_ortvalue_input("x", first)
    binding.bind_output("y")
    affine.run_with_iobinding(binding)
    assert_same([first.numpy(), *binding.copy_outputs_to_cpu()], [2 * X + 1, 4 * X + 3])


@pytest.mark.parametrize("element_type", [np.float32, TensorProto.FLOAT])
def test_addresses(affine, element_type):
    binding, y = affine.io_binding(), np.zeros_like(X)
    binding.bind_input("x", "cpu", 0, element_type, X.shape, X.ctypes.data)
    binding.bind_output("y", "cpu", 0, element_type, y.shape, y.ctypes.data)
    affine.run_with_iobinding(binding)
    assert_same(y, 2 * X + 1)
    assert binding.get_outputs()[0].data_ptr() == y.ctypes.data


def test_outputs_keep_the_order_of_their_first_binding(ort):
    nodes = [helper.make_node("Neg", ["x"], ["a"]), helper.make_node("Shape", ["x"], ["b"])]
    session = ort.InferenceSession(make_model(nodes, {"x": X}, ["a", "b"]).SerializeToString())
    binding = bound(session, output="b")
    binding.bind_output("a")
    binding.bind_output("b")
    session.run_with_iobinding(binding)
    assert_same(binding.copy_outputs_to_cpu(), [np.array(X.shape), -X])


def test_errors(ort, affine):
    binding = bound(affine)
    with pytest.raises(RuntimeError, match="absent"):
        binding.bind_cpu_input("absent", X)
    with pytest.raises(ValueError, match="`element_type` and `shape`"):
        binding.bind_output("y", buffer_ptr=X.ctypes.data)
    with pytest.raises(RuntimeError):
        binding.bind_input("x", "cpu", 0, TensorProto.STRING, [1], X.ctypes.data)
    other = ort.InferenceSession(
        make_model([helper.make_node("Neg", ["x"], ["y"])], {"x": X}, ["y"]).SerializeToString()
    )
    with pytest.raises(ValueError, match="the session that"):
        other.run_with_iobinding(binding)
    with pytest.raises(RuntimeError, match="Invalid output name: absent"):
        affine.run_with_iobinding(bound(affine, output="absent"))
    binding.clear_binding_inputs()
    with pytest.raises(RuntimeError, match="Missing Input: x"):
        affine.run_with_iobinding(binding)
    binding.clear_binding_outputs()
    with pytest.raises(RuntimeError, match="At least one output"):
        affine.run_with_iobinding(binding)


def test_the_cpu_stands_in_for_a_device_that_the_session_lacks(affine):
    binding = bound(affine)
    binding.bind_output("y", "cann")
    affine.run_with_iobinding(binding)
    assert binding.get_outputs()[0].device_name() == "cpu"


def test_outputs_bound_to_a_device_follow_the_shape(session):
    binding, results = bound(session), []
    for rows in (2, 5, 0, 1, 2):
        x = np.full((rows, 4), len(results), np.float32)
        binding.bind_cpu_input("x", x)
        session.run_with_iobinding(binding)
        results.append((binding.get_outputs()[0], 2 * x + 1))
    for value, expected in results:
        assert_same(value.numpy(), expected)


@pytest.mark.parametrize("rows", [1, 3])
def test_a_buffer_of_the_wrong_shape(session, rows):
    memory, binding = np.full((8, 4), -7, np.float32), bound(session)
    binding.bind_ortvalue_output("y", OrtValue.ortvalue_from_numpy(memory[:rows]))
    with pytest.raises(RuntimeError, match=rf"output 'y'.*\[{rows}, 4\].*\[2, 4\]"):
        session.run_with_iobinding(binding)
    assert (memory[rows:] == -7).all()


def test_a_read_only_buffer_is_not_written(session):
    content, binding = bytes(X.nbytes), bound(session)
    binding.bind_ortvalue_output("y", OrtValue.ortvalue_from_numpy(np.frombuffer(content, np.float32).reshape(X.shape)))
    with pytest.raises(RuntimeError, match="read-only"):
        session.run_with_iobinding(binding)
    assert not any(content)


def test_the_binding_keeps_its_values_alive(session):
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", OrtValue.ortvalue_from_numpy(X.copy()))
    binding.bind_ortvalue_output("y", OrtValue.ortvalue_from_shape_and_type(X.shape, np.float32))
    gc.collect()
    litter = [np.full_like(X, -1) for _ in range(100)]
    session.run_with_iobinding(binding)
    assert_same([*binding.copy_outputs_to_cpu(), sum(litter)], [2 * X + 1, np.full_like(X, -100)])


def test_outputs_may_be_the_inputs_own_memory():
    a, b = X.copy(), -X
    nodes = [helper.make_node("Identity", ["b"], ["new_a"]), helper.make_node("Identity", ["a"], ["new_b"])]
    session = pyort.InferenceSession(make_model(nodes, {"a": a, "b": b}, ["new_a", "new_b"]).SerializeToString())
    binding = session.io_binding()
    for name, array in {"a": a, "b": b}.items():
        binding.bind_cpu_input(name, array)
        binding.bind_ortvalue_output(f"new_{name}", OrtValue.ortvalue_from_numpy(array))
    session.run_with_iobinding(binding)
    assert_same([a, b], [-X, X])


def test_strings_and_sequences():
    node = helper.make_node("SequenceConstruct", ["x", "x"], ["y"])
    session = pyort.InferenceSession(make_model([node], [tensor_info("x", object)], ["y", "x"]).SerializeToString())
    binding = session.io_binding()
    binding.bind_output("y")
    binding.bind_output("x")
    for texts in (["a"], ["b"], ["c", "d"]):
        binding.bind_cpu_input("x", np.array(texts))
        session.run_with_iobinding(binding)
        x = np.array(texts, object)
        assert_same(binding.copy_outputs_to_cpu(), [[x, x], x])


def test_values_on_a_device(session, device):
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", OrtValue(device.tensor(X)))
    binding.bind_ortvalue_output("y", OrtValue(device.tensor(0 * X)))
    session.run_with_iobinding(binding)
    assert_same(binding.copy_outputs_to_cpu(), [2 * X + 1])
    binding.bind_ortvalue_output("y", OrtValue(device.tensor(X.reshape(4, 2))))
    with pytest.raises(RuntimeError, match=r"\[4, 2\].*\[2, 4\]"):
        session.run_with_iobinding(binding)


@pytest.fixture
def negating(device):
    """y = -x and z = -y, both on the device."""
    nodes = [helper.make_node("Neg", ["x"], ["y"]), helper.make_node("Neg", ["y"], ["z"])]
    model = make_model(nodes, [tensor_info("x", np.float32, ["rows", 4])], ["y", "z"])
    return pyort.InferenceSession(model.SerializeToString(), providers=[device.name])


def test_a_providers_values_stay_on_its_device(negating, device):
    binding = negating.io_binding()
    binding.bind_output("y", "gpu", 3)
    for x in (X, X + 1, X[:1]):
        there = OrtValue.ortvalue_from_numpy(x, "gpu", 3)
        binding.bind_input("x", "gpu", 3, x.dtype, x.shape, there.data_ptr())
        binding.bind_ortvalue_output("z", OrtValue.ortvalue_from_shape_and_type(x.shape, x.dtype, "gpu", 3))
        before = device.crossings
        negating.run_with_iobinding(binding)
        assert (device.crossings, binding.get_outputs()[0].device_name()) == (before, "gpu")
        assert_same(binding.copy_outputs_to_cpu(), [-x, x])


def test_a_providers_results_reach_the_host_or_its_own_input(negating, device):
    binding, there = negating.io_binding(), OrtValue(device.tensor(X))
    binding.bind_ortvalue_input("x", there)
    binding.bind_ortvalue_output("y", there)
    binding.bind_output("z")
    negating.run_with_iobinding(binding)
    assert [value.device_name() for value in binding.get_outputs()] == ["gpu", "cpu"]
    assert_same(binding.copy_outputs_to_cpu(), [-X, X])
    assert_same(negating.run(["y"], {"x": there}), [X])


def values(*arrays):
    return [OrtValue.ortvalue_from_numpy(array) for array in arrays]


def test_copy_tensors_on_the_cpu():
    sources = [X, np.array(["a", "b\0c"], object), np.array(7), X[:0]]
    destinations = [np.zeros(8, np.float32), np.array(["", ""], object), np.array(0), X[:0]]
    copies = values(*destinations)
    pyort.copy_tensors(values(*sources), copies)
    assert_same([copy.numpy() for copy in copies], [X.reshape(8), *sources[1:]])


def test_copy_tensors_that_overlap():
    memory = np.arange(5)
    pyort.copy_tensors(values(memory[:4]), values(memory[1:]))
    assert memory.tolist() == [0, 0, 1, 2, 3]


@pytest.mark.parametrize(
    "misfit", [np.zeros(7, np.float32), np.zeros(8, np.int32), np.frombuffer(bytes(32), np.float32)]
)
def test_copy_tensors_copies_nothing_unless_every_pair_fits(misfit):
    first = np.zeros_like(X)
    with pytest.raises(RuntimeError, match="pair 1"):
        pyort.copy_tensors(values(X, X), values(first, misfit))
    assert not first.any()


@pytest.mark.parametrize("counts", [(0, 0), (1, 0), (1, 2)])
def test_copy_tensors_needs_pairs(ort, counts):
    with pytest.raises(RuntimeError):
        ort.copy_tensors(*([ort.OrtValue.ortvalue_from_numpy(X.copy())] * count for count in counts))


def test_copy_tensors_through_a_device_on_a_stream(device):
    stream = pyort.OrtSyncStream(next(found for found in pyort.get_ep_devices() if found.ep_name == device.name))
    (queue,), there, back = device.streams, OrtValue(device.tensor(0 * X)), np.zeros_like(X)
    pyort.copy_tensors(values(X), [there], stream)
    pyort.copy_tensors([there], values(back), stream)
    assert (stream.get_handle(), len(queue.queue), back.any()) == (queue.handle, 2, False)
    queue.synchronize()
    assert_same(back, X)
