"""Graphs as files hold them: odd but valid ones, and damaged ones."""

import gzip
import json

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper, parser

from pyort.base.errors import InvalidArgument, InvalidGraph, InvalidProtobuf, OrtError, RuntimeException
from pyort.graph.scopes import MAX_NESTING
from pyort.graph.tensor_reader import MAX_TYPE_DEPTH
from pyort.runtime.session import Session
from support.models import assert_same, make_model, node_model, open_session, run_all, run_model, tensor_info

X = np.array([-2, 1, 3], np.float32)


def model_of(body, signature="(float[3] x) => (y)"):
    return parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> main {signature} {{ {body} }}')


@pytest.mark.parametrize(
    ("signature", "body", "expected"),
    [
        ("(float[3] x) => (y)", "y = Neg (t) t = Abs (x)", [-abs(X)]),
        ("(float[3] x) => (x)", "", [X]),
        ("(float[3] x) => (y, y)", "y = Neg (x)", [-X, -X]),
        ("(float[3] x) => (w) <float[1] w = {5}>", "", [np.float32([5])]),
        ("(float[3] x) => (y)", "y = Constant <value_ints = [1, 2]> ()", [np.int64([1, 2])]),
        ("(float[3] x) => (y)", "y = Constant <value_float = 2.5> ()", [np.float32(2.5)]),
        ("(float[3] x) => (y)", 'y = Constant <value_string = "ab"> ()', [np.array("ab", object)]),
        ("(float[3] x) => (y)", 'y = Constant <value_strings = ["a", "b"]> ()', [np.array(["a", "b"], object)]),
        ("(float[3] x) => (y)", "y = ai.onnx.Neg (x)", [-X]),
        ("(float[3] x) => (y)", "y = com.microsoft.FusedMatMul <alpha = 2.0> (x, x)", [np.float32(28)]),  # no import
    ],
)
def test_odd_graphs(signature, body, expected):
    assert_same(run_model(model_of(body, signature), {"x": X}), expected)


def test_a_long_chain_listed_backwards():
    nodes = [helper.make_node("Neg", [f"v{n}"], [f"v{n + 1}"]) for n in reversed(range(1501))]
    assert_same(run_model(make_model(nodes, {"v0": X}, ["v1501"]), {"v0": X}), [-X])


@pytest.mark.parametrize(("ir_version", "overridable"), [(3, []), (4, ["w"])])
def test_an_initializer_that_is_listed_as_an_input(ir_version, overridable):
    model = model_of("y = Add (x, w)", "(float[3] x, float[1] w = {5}) => (y)")
    model.ir_version = ir_version
    session = open_session(model)
    assert [port.name for port in session.inputs] == ["x"]
    assert [port.name for port in session.overridable_initializers] == overridable
    assert_same(run_all(session, {"x": X}), [X + 5])
    if overridable:
        assert_same(run_all(session, {"x": X, "w": np.float32([7])}), [X + 7])


def sparse(values, indices, shape):
    values, indices = numpy_helper.from_array(values, "w"), numpy_helper.from_array(np.array(indices, np.int64))
    return helper.make_sparse_tensor(values, indices, shape)


@pytest.mark.parametrize(
    ("values", "indices", "expected"),
    [
        (np.float32([5, 7]), [1, 3], [[0, 5], [0, 7]]),
        (np.int8([5, 7]), [[0, 1], [1, 0]], [[0, 5], [7, 0]]),
        (np.array(["a"], object), [2], [["", ""], ["a", ""]]),
        (np.float16([]), [], [[0, 0], [0, 0]]),
    ],
)
def test_sparse_initializers_and_constants(values, indices, expected):
    tensor = sparse(values, indices, [2, 2])
    nodes = [helper.make_node("Transpose", ["w"], ["y"]), helper.make_node("Constant", [], ["c"], sparse_value=tensor)]
    model = make_model(nodes, [], ["y", "c"])
    model.graph.sparse_initializer.append(tensor)
    assert_same(run_model(model, {}), [np.array(expected, values.dtype).T, np.array(expected, values.dtype)])


@pytest.mark.parametrize(
    ("indices", "shape", "message"),
    [
        ([4], [2, 2], "an index outside its shape"),
        ([-1], [2, 2], "an index outside its shape"),
        ([[0, 2]], [2, 2], "an index outside its shape"),
        ([0, 1], [2, 2], r"1 values, but indices of shape \[2\]"),
        ([0], [2**20, 2**20], "too large"),
    ],
)
def test_bad_sparse_initializers(indices, shape, message):
    model = make_model([], [], ["w"])
    model.graph.sparse_initializer.append(sparse(np.float32([1]), indices, shape))
    with pytest.raises(InvalidGraph, match=f"sparse tensor 'w'.*{message}"):
        open_session(model)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"dims": [3], "raw_data": bytes(8)}, "take 12 bytes, and it has 8"),
        ({"dims": [2**40]}, "take 4398046511104 bytes, and it has 0"),
        ({"dims": [2**40, 2**40]}, "too large"),
        ({"dims": [-1, -1], "float_data": [1]}, "can't be negative"),
        ({"dims": [1] * 65, "float_data": [1]}, "at most 64 dimensions"),
        ({"dims": [2], "data_type": 7, "int64_data": [1]}, "needs 2 elements, and it has 1"),
        ({"data_type": 99}, "element type 99 is unknown"),
    ],
)
def test_bad_tensors(fields, message):
    model = make_model([], [], ["w"])
    model.graph.initializer.append(TensorProto(**{"name": "w", "data_type": 1} | fields))
    with pytest.raises(OrtError, match=f"tensor 'w'.*{message}"):
        open_session(model)


READS_Y = "<then_branch = a () => (r) { r = Neg (y) }, else_branch = b () => (r) { r = Neg (x) }>"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("[one] y = Add (x, t) [two] t = Neg (y)", "a cycle through Add node 'one'"),
        ("[one] y = Neg (y)", "a cycle through Neg node 'one'"),
        (f"[one] y = If (x) {READS_Y}", "a cycle through If node 'one'"),
        ("[one] y = Neg (t)", "Neg node 'one': Node input 't' is not a graph input"),
        ("t = Neg (x)", "a graph output: 'y' is not"),
        ("y = Neg (x) y = Abs (x)", "'y' is defined twice"),
        ("y = Constant ()", "Constant node that makes 'y': expected one attribute"),
        ("y = pyort.Linear (x)", "the domain 'pyort' is reserved"),
    ],
)
def test_bad_graphs(body, message):
    with pytest.raises(InvalidGraph, match=message):
        open_session(model_of(body))


def field(number, content):
    """By hand, because Protocol Buffers' own library refuses to nest this deep."""
    size, header = len(content), bytes([number << 3 | 2])
    while size > 127:
        size, header = size >> 7, header + bytes([size & 127 | 128])
    return header + bytes([size]) + content


def nested_ifs(depth):
    def graph(*nodes):
        return helper.make_graph(nodes, "g", [], [helper.make_empty_tensor_value_info("y")])

    content = graph(helper.make_node("Neg", ["x"], ["y"])).SerializeToString()
    for _ in range(depth):
        node = helper.make_node("If", ["c"], ["y"], else_branch=graph(helper.make_node("Abs", ["x"], ["y"])))
        branch = field(5, field(1, b"then_branch") + field(6, content))
        content = field(1, node.SerializeToString() + branch) + graph().SerializeToString()
    inputs = [tensor_info("x", np.float32, [3]), tensor_info("c", bool, [])]
    return make_model([], inputs, []).SerializeToString() + field(7, content)


def test_subgraphs_nest_up_to_the_limit():
    assert_same(Session(nested_ifs(MAX_NESTING)).run({"x": X, "c": np.array(True)}, ["y"]), [-X])
    for depth in (MAX_NESTING + 1, 1000):
        with pytest.raises(InvalidGraph, match="nested more than 64 deep"):
            Session(nested_ifs(depth))


def test_types_nest_up_to_the_limit():
    content = helper.make_tensor_type_proto(1, None).SerializeToString()
    for _ in range(MAX_TYPE_DEPTH + 1):
        content = field(4, field(1, content))
    model = make_model([], [], ["x"]).SerializeToString() + field(7, field(11, field(1, b"x") + field(2, content)))
    with pytest.raises(InvalidGraph, match="type is nested more than 32 deep"):
        Session(model)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "Git LFS pointer"),
        (b"PK\3\4" + bytes(20), "zip archive"),
        (gzip.compress(b"model", mtime=0), "gzip"),
        (b"<!DOCTYPE html>", "HTML"),
        (json.dumps({"irVersion": 9}).encode(), "JSON"),
        (b"\x10" + bytes(7) + b'{"a":1}', "safetensors"),
        (b"\xff" * 30, "not an ONNX model or it is damaged"),
    ],
)
def test_other_kinds_of_file_are_named(data, message):
    with pytest.raises(InvalidProtobuf, match=f"Protobuf parsing failed.*{message}"):
        Session(data)


def test_an_empty_file(tmp_path):
    (tmp_path / "model.onnx").touch()
    with pytest.raises(InvalidArgument, match="the model is empty"):
        Session(str(tmp_path / "model.onnx"))


def test_a_model_cut_short_anywhere_is_refused():
    data = node_model("Add", [X, X], constant=[1])[0].SerializeToString()
    for length in range(len(data)):
        with pytest.raises((InvalidProtobuf, InvalidArgument, InvalidGraph)):
            Session(data[:length])


SAMPLE = """
<ir_version: 10, opset_import: ["" : 21, "my" : 1]>
main (float[1, 1, n] x, bool c) => (float[1, n] y) <float[1, 1, 2] w = {1, 2}, int64[2] shape = {1, -1}> {
    a = Conv <pads = [1, 0], auto_pad = "NOTSET"> (x, w)
    b = If (c) <then_branch = t () => (r) { r = my.F <k = 0.5> (a) }, else_branch = e () => (r) { r = Softmax (a) }>
    d = Transpose <perm = [0, 2, 1]> (b)
    e = Cast <to = 1> (d)
    y = Reshape (e, shape)
}
<domain: "my", opset_import: ["" : 21]>
F <k> (x) => (y) { two = Constant <value = float {2}> () t = Mul (x, two) y = Elu <alpha: float = @k> (t) }
"""


def test_a_model_with_a_changed_byte_runs_or_gets_an_ordinary_error():
    intact, random, ran = parser.parse_model(SAMPLE).SerializeToString(), np.random.default_rng(0), 0
    for _ in range(1000):
        data, position = bytearray(intact), random.integers(len(intact))
        data[position] = random.integers(256) if random.random() < 0.5 else data[position] ^ 1 << random.integers(4)
        try:
            run_all(Session(bytes(data)), {"x": X.reshape(1, 1, 3), "c": np.array(True)})
            ran += 1
        except OrtError as error:
            assert not isinstance(error, RuntimeException), f"byte {position} changed to {data[position]}"
    assert 20 < ran < 500
