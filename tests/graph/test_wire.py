"""The wire and tensor readers against onnx's own parser."""

import numpy as np
import onnx
import pytest
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet
from hypothesis import given
from hypothesis import strategies as st
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from pyort.base.errors import InvalidProtobuf
from pyort.graph.files import ModelFiles
from pyort.graph.tensor_reader import read_tensor, read_type
from pyort.graph.wire import Message
from pyort.memory.element_types import bits_of, dtype_of

int64s = st.integers(-(2**63), 2**63 - 1) | st.integers(-2, 300)
floats = st.floats(width=32, allow_nan=False)
repeats = st.sampled_from([1, 11, 12, 13, 47, 48, 49, 50])  # long lists take another path


def parsed(proto):
    return Message(memoryview(proto.SerializeToString()))


@given(st.text(), int64s, st.lists(int64s, max_size=5), st.lists(floats, max_size=5), st.lists(st.text()), repeats)
def test_fields(name, number, numbers, reals, texts, repeat):
    proto = AttributeProto(name=name, i=number, ints=numbers * repeat, floats=reals * repeat, doc_string="after")
    proto.strings.extend(text.encode() for text in texts * repeat)
    message = parsed(proto)
    assert (message.text(1), message.integer(3), message.text(13)) == (name, number, "after")
    assert (message.integer_list(8), message.float_list(7)) == (tuple(numbers * repeat), tuple(reals * repeat))
    assert message.texts(9) == texts * repeat


@given(st.lists(st.lists(int64s, max_size=60), min_size=1, max_size=3))
def test_packed_numbers_in_several_parts(parts):
    data = b"".join(TensorProto(int64_data=part).SerializeToString() for part in parts)
    message = Message(memoryview(data))
    assert message.integers(7) == message.integer_array(7).tolist() == list(TensorProto.FromString(data).int64_data)


def test_a_message_in_several_parts_is_merged():
    parts = [onnx.ModelProto(graph=helper.make_graph([helper.make_node(name, [], [])], name, [], [])) for name in "AB"]
    graph = Message(memoryview(b"".join(part.SerializeToString() for part in parts))).message(7)
    assert (graph.text(2), [node.text(4) for node in graph.messages(1)]) == ("B", ["A", "B"])


def test_damage_is_refused_or_read_as_onnx_reads_it():
    random = np.random.default_rng(0)
    proto = AttributeProto(name="name", ints=random.integers(-9, 999, 70).tolist(), floats=range(70), strings=[b"a"])
    intact, agreed = proto.SerializeToString(), 0
    for _ in range(1000):
        data = bytearray(intact[: random.integers(1, len(intact)) if random.random() < 0.3 else None])
        data[random.integers(len(data))] = random.integers(256)
        try:
            message = Message(memoryview(data))
            numbers, reals = message.integers(8), message.float_list(7)
            expected = AttributeProto.FromString(bytes(data))
        except InvalidProtobuf:
            continue
        except DecodeError:
            continue  # in a nested message that was not read here
        if not len(UnknownFieldSet(expected)):
            np.testing.assert_equal((numbers, reals), (list(expected.ints), list(expected.floats)))
            agreed += 1
    assert agreed > 300


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"\x08", "ends inside a field"),
        (b"\x08" + b"\xff" * 11, "longer than 64 bits"),
        (b"\x0a\xff\xff\xff\xff\x7fab", "needs 34359738367 bytes, and only 2 are left"),
        (b"\x0f", "wire type 7"),
        (b"\x00\x00", "number 0"),
    ],
)
def test_damage_is_named(data, reason):
    with pytest.raises(InvalidProtobuf, match=reason):
        Message(memoryview(data))


@pytest.mark.parametrize("code", [code for code in TensorProto.DataType.values() if code not in (0, 8)])
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 7)])
def test_tensors_of_every_type(code, shape):
    dtype = dtype_of(code)
    assert dtype == helper.tensor_dtype_to_np_dtype(code)
    limit = 2 if dtype.kind == "b" else min(256, 2 ** bits_of(dtype))
    octets = np.random.default_rng(code).integers(0, limit, (*shape, dtype.itemsize), np.uint8)
    array = octets.view(dtype).reshape(shape)
    array = np.where(array == array, array, np.ones((), dtype))
    for proto in (numpy_helper.from_array(array), helper.make_tensor("", code, shape, array.reshape(-1))):
        result, expected = read_tensor(parsed(proto), ModelFiles(b"")), numpy_helper.to_array(proto)
        assert (result.dtype, result.shape, result.tobytes()) == (dtype, shape, expected.tobytes())
        assert not result.flags.writeable


def test_string_tensors_keep_every_byte():
    proto = TensorProto(data_type=TensorProto.STRING, dims=[2, 2], string_data=[b"", b"a\0b\0", "é".encode(), b"\xff"])
    assert read_tensor(parsed(proto), ModelFiles(b"")).tolist() == [["", "a\0b\0"], ["é", "\udcff"]]


def test_types():
    tensor = helper.make_tensor_type_proto(TensorProto.FLOAT16, ["batch", None, 0, -1, 7])
    nested = helper.make_optional_type_proto(helper.make_sequence_type_proto(helper.make_map_type_proto(8, tensor)))
    assert read_type(parsed(tensor)).shape == ("batch", None, 0, None, 7)
    assert str(read_type(parsed(nested))) == "optional(seq(map(string,tensor(float16))))"
    assert read_type(parsed(helper.make_tensor_type_proto(1, None))).shape is None
    assert read_type(parsed(helper.make_tensor_type_proto(1, []))).shape == ()


@pytest.mark.parametrize("others", [["y" * 128, "LEAF"], ["J\x04LEAF"], [f"{number:04}" for number in range(40)]])
def test_a_long_list_of_strings_between_other_fields(others):
    texts = ["LEAF", "", "BRANCH_LEQ", "x" * 127] * 900 + others * 50
    message = Message(memoryview(helper.make_attribute("modes", texts, "notes" * 40).SerializeToString()))
    assert (message.texts(9), message.text(13)) == (texts, "notes" * 40)
