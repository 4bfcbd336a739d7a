"""What `run` takes, and what it gives back for each kind of value."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

import pyort
from pyort.capi.onnxruntime_pybind11_state import InvalidArgument
from support.models import assert_same, make_model, node_model
from support.native import affine_model

X = np.arange(8, dtype=np.float32).reshape(2, 4)


def tensor(dtype, shape=None):
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def one_node(ort, x_type, op_type="Identity", y_type=None, **attributes):
    y = helper.make_value_info("y", y_type or x_type) if y_type or op_type == "Identity" else "y"
    node = helper.make_node(op_type, ["x"], ["y"], **attributes)
    return ort.InferenceSession(make_model([node], [helper.make_value_info("x", x_type)], [y]).SerializeToString())


def echo(ort, x_type, x):
    return one_node(ort, x_type).run(None, {"x": x})[0]


@pytest.mark.parametrize("code", "?bBhHiIlLqQefd")
def test_numpy_types(ort, code):
    assert_same(echo(ort, tensor(np.dtype(code).name), X.astype(code)), X.astype(code))


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "int4", "uint4", "float4_e2m1fn"])
def test_ml_dtypes(name):
    x = np.array([[0, 1, 2], [3, 4, 6], [1, 1, 2]]).astype(getattr(ml_dtypes, name))
    assert_same(echo(pyort, tensor(x.dtype), x), x)
    assert_same(echo(pyort, tensor(x.dtype), x.T), x.T)
    assert_same(echo(pyort, tensor(x.dtype), pyort.OrtValue.ortvalue_from_numpy(x)), x)
    with pytest.raises(InvalidArgument, match=r"Actual: \(tensor\(uint8\)\)"):
        echo(pyort, tensor(x.dtype), np.ones(2, np.uint8))


@pytest.mark.parametrize(
    ("dtype", "x"),
    [
        (np.float32, [[1, 2], [3, 4.5]]),
        (np.float32, []),
        (np.float32, [np.ones(2), np.zeros(2)]),
        (np.int64, [1 << 40, -1]),
        (np.bool_, [True, False]),
        (object, [["a"], ["é"]]),
    ],
)
def test_a_list_takes_the_models_type(ort, dtype, x):
    assert_same(echo(ort, tensor(dtype), x), np.array(x, dtype))


def test_scalars():
    for x in (3, np.int64(3), np.array(3)):
        assert_same(echo(pyort, tensor(np.int64), x), np.array(3))


def misaligned(array):
    shifted = np.ndarray(array.shape, array.dtype, np.zeros(array.nbytes + 1, np.uint8), offset=1)
    shifted[...] = array
    return shifted


LAYOUTS = {
    "fortran": np.asfortranarray(X),
    "reversed": X[::-1, ::-1],
    "broadcast": np.broadcast_to(X[1], (3, 4)),
    "read-only": np.frombuffer(X.tobytes(), np.float32).reshape(2, 4),
    "misaligned": misaligned(X),
    "subclass": np.ma.array(X),
    "empty": X[:0],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout(affine, layout):
    x = LAYOUTS[layout]
    assert_same(affine.run(None, {"x": x}), [2 * np.asarray(x) + 1])


def test_the_other_byte_order_is_never_read_raw():
    session, swapped = pyort.InferenceSession(affine_model().SerializeToString()), X.astype(X.dtype.newbyteorder())
    session.run(None, {"x": X})
    assert_same(session.run(None, {"x": swapped}), [2 * X + 1])
    assert_same(pyort.OrtValue.ortvalue_from_numpy(swapped).numpy(), X)
    assert_same(echo(pyort, helper.make_sequence_type_proto(tensor(np.float32)), [swapped]), [X])
    assert echo(pyort, tensor(object), np.array(["é"], ">U1")).tolist() == ["é"]
    value = pyort.OrtValue.ortvalue_from_numpy(np.zeros_like(X))
    value.update_inplace(swapped)
    assert_same(value.numpy(), X)
    binding = session.io_binding()
    with pytest.raises(RuntimeError, match="byte order"):
        binding.bind_input("x", "cpu", 0, swapped.dtype, swapped.shape, swapped.ctypes.data)


TEXTS = ["a\0b", "ful", "", "é"]


@pytest.mark.parametrize(
    "x",
    [
        np.array(TEXTS),
        np.array([text.encode() for text in TEXTS]),
        np.array(TEXTS, object),
        np.array([text.encode() for text in TEXTS], object),
        np.array(TEXTS, np.dtypes.StringDType()),
        TEXTS,
    ],
    ids=["U", "S", "str", "bytes", "T", "list"],
)
def test_each_string_arrives_whole_and_alone(x):
    y = echo(pyort, tensor(object), x)
    assert (y.dtype, y.tolist()) == (object, TEXTS)


def test_odd_strings():
    assert echo(pyort, tensor(object), np.array(["end\0"], object)).tolist() == ["end\0"]
    assert echo(pyort, tensor(object), np.array([b"\xff"]))[0].encode(errors="surrogateescape") == b"\xff"
    with pytest.raises(RuntimeError, match=r"input 'x'.*holds list"):
        echo(pyort, tensor(object), np.array([["a"], "b"], object))


@pytest.mark.parametrize("x", [[], [X], [X, X[0]]], ids=len)
def test_sequences(ort, x):
    session = one_node(ort, helper.make_sequence_type_proto(tensor(np.float32)))
    assert (session.get_inputs()[0].type, session.get_inputs()[0].shape) == ("seq(tensor(float))", [])
    assert_same(session.run(None, {"x": x})[0], x)
    with pytest.raises(InvalidArgument if ort is pyort else RuntimeError, match="data type"):
        session.run(None, {"x": [X.astype(np.int32)]})


@pytest.mark.parametrize("keys", [["a", "b"], [5, 7]], ids=["string", "int64"])
def test_a_map_as_input(ort, keys):
    kind = "string" if isinstance(keys[0], str) else "int64"
    x_type = helper.make_map_type_proto(getattr(TensorProto, kind.upper()), tensor(np.float32, []))
    session = one_node(ort, x_type, "DictVectorizer", domain="ai.onnx.ml", **{f"{kind}_vocabulary": keys})
    assert session.get_inputs()[0].type == f"map({kind},tensor(float))"
    assert_same(session.run(None, {"x": {keys[1]: 2.5}}), [np.array([[0, 2.5]], np.float32)])


def test_maps_as_output(ort):
    y_type = helper.make_sequence_type_proto(helper.make_map_type_proto(TensorProto.STRING, tensor(np.float32, [])))
    session = one_node(ort, tensor(np.float32), "ZipMap", y_type, domain="ai.onnx.ml", classlabels_strings=list("abcd"))
    (y,) = session.run(None, {"x": X})
    assert y == [{"a": 0, "b": 1, "c": 2, "d": 3}, {"a": 4, "b": 5, "c": 6, "d": 7}]
    assert type(y[0]["a"]) is float


def test_optionals(ort):
    x_type = helper.make_optional_type_proto(tensor(np.float32, [2, 4]))
    session = one_node(ort, x_type, "OptionalHasElement")
    assert (session.get_inputs()[0].type, session.get_inputs()[0].shape) == ("optional(tensor(float))", [2, 4])
    assert [bool(session.run(None, feeds)[0]) for feeds in ({"x": X}, {"x": None}, {})] == [True, False, False]
    assert echo(ort, x_type, None) is None
    assert_same(echo(ort, x_type, X), X)


def test_one_element_of_any_rank_feeds_a_scalar(ort):
    model, _ = node_model("Add", [np.float32([1, 2]), np.float32(0)])
    session = ort.InferenceSession(model.SerializeToString())
    assert session.run(None, {"x0": np.float32([1, 2]), "x1": np.float32([3])})[0].tolist() == [4, 5]
