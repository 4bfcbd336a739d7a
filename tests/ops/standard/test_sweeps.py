"""onnx's node tests, varied in ways that they don't cover: types, layouts, empty tensors and older opsets."""

import pickle
from collections import defaultdict
from functools import cache
from typing import NamedTuple

import numpy as np
import onnx
import pytest
from onnx import TensorProto, defs, numpy_helper

from pyort.base.errors import Fail, InvalidArgument, OrtError
from pyort.memory.element_types import bits_of, is_floating, is_integer
from pyort.memory.values import as_tensor_data
from pyort.ops.binding import signature_of
from pyort.ops.operands import OPERAND_KINDS
from pyort.ops.registry import all_operators, find_operator
from support.models import assert_same, make_model, open_reference, open_session, run_all, run_model, run_on_onnxruntime
from support.node_suite import load_cases
from support.schemas import dtypes_of

ELSEWHERE = ("control_flow", "sequences", "gguf_blocks", "images", "randomness")  # their results are not just tensors
NAMES = sorted(
    {
        operator.name
        for operator in all_operators()
        if not operator.domain and defs.has(operator.name) and not operator.define.__module__.endswith(ELSEWHERE)
    }
    - {"CastLike", "MaxRoiPool"}  # onnx has no example that fits
)


class Example(NamedTuple):
    node: onnx.NodeProto
    opset: int
    feeds: dict

    def model(self, feeds):
        return make_model([self.node], feeds, [name for name in self.node.output if name], opset=self.opset)


@cache
def examples():
    """By operator, smallest first."""
    found = defaultdict(list)
    for name, pickled in load_cases().items():
        if "expanded" not in name and len(pickled) < 100_000:
            case = pickle.loads(pickled)
            graph, inputs = case.model.graph, case.data_sets[0][0]
            if len(graph.node) == 1 and all(info.type.HasField("tensor_type") for info in graph.input):
                arrays = [numpy_helper.to_array(x) if isinstance(x, TensorProto) else np.asarray(x) for x in inputs]
                feeds = {info.name: as_tensor_data(array) for info, array in zip(graph.input, arrays)}
                example = Example(graph.node[0], case.model.opset_import[0].version, feeds)
                found[graph.node[0].op_type].append((len(pickled), name, example))
    return defaultdict(list, {name: [item[2] for item in sorted(items)] for name, items in found.items()})


def varied(name, count):
    """A few examples with different sets of inputs and attributes."""
    usable = [e for e in examples()[name] if all(x.size for x in e.feeds.values())]
    assert usable
    kinds = {(len(e.feeds), *(a.name for a in e.node.attribute)): e for e in reversed(usable)}
    return sorted(kinds.values(), key=lambda e: -len(e.feeds) - len(e.node.attribute))[:count]


def test_every_version_admits_the_types_of_its_schema():
    refused = []
    for schema in defs.get_all_schemas_with_history():
        if not schema.domain and schema.name in NAMES:
            signature = signature_of(find_operator("", schema.name, schema.since_version))
            for index, formal in enumerate(schema.inputs):
                _, admits = OPERAND_KINDS.get(signature.base_type(signature.input_name(index)), ("", lambda _: True))
                refused += [(schema.name, schema.since_version, t) for t in dtypes_of(formal.types) if not admits(t)]
    assert refused == []


def names_typed_by(parameter, formals, names):
    return [n for index, n in enumerate(names) if n and formals[min(index, len(formals) - 1)].type_str == parameter]


def held_by(dtype, x):
    """Values like those of `x`, in its type, that the other type holds exactly."""
    values = x
    if x.dtype.kind in "bO" or dtype.kind in "bO":
        values = np.arange(x.size).reshape(x.shape) % 3 == 0
    elif (is_integer(dtype) or bits_of(dtype) < 16) and not np.array_equal(x, as_type(as_type(x, dtype), float)):
        values = np.fmin(np.ceil(np.abs(x.astype(float))), 1 if bits_of(dtype) < 4 else 4)
    return as_type(as_type(values, dtype), x.dtype)


def as_type(x, dtype):
    x, dtype = np.asarray(x), np.dtype(dtype)
    if x.dtype.kind == "O":
        return x if dtype.kind == "O" else (x != "").astype(dtype)
    if dtype.kind == "O":
        return np.where(x != 0, "one", "").astype(object)
    return (x.real if x.dtype.kind == "c" else x).astype(float).astype(dtype)


# What these give depends on the types; test_conversions.py has the standard ones.
CONVERSIONS = {"BitCast", "Cast", "DequantizeLinear", "QLinearConv", "QLinearMatMul", "QuantizeLinear", "Unpack"}
ONLY_NUMBERS = {"Col2Im", "GridSample", "Resize", "TfIdfVectorizer"}  # their examples add, or look up numbers


@pytest.mark.parametrize("name", [name for name in NAMES if name not in CONVERSIONS])
@np.errstate(all="ignore")
def test_every_element_type(name):
    """Each type must give what the example's own type gives on the same values, within its precision."""
    richest, *_, plainest = varied(name, None) * 2
    for constraint in defs.get_schema(name, richest.opset).type_constraints:
        for dtype in dtypes_of(constraint.allowed_type_strs):
            if name not in ONLY_NUMBERS or dtype.kind not in "bO":
                check_type(plainest if dtype.kind in "bcO" else richest, constraint.type_param_str, dtype)


def check_type(example, parameter, dtype):
    schema = defs.get_schema(example.node.op_type, example.opset)
    inputs = names_typed_by(parameter, schema.inputs, example.node.input)
    outputs = names_typed_by(parameter, schema.outputs, example.node.output)
    if example.node.op_type == "EyeLike" and "dtype" not in [attribute.name for attribute in example.node.attribute]:
        outputs = example.node.output
    if inputs:
        feeds = example.feeds | {key: held_by(dtype, example.feeds[key]) for key in inputs}
        typed = feeds | {key: as_type(feeds[key], dtype) for key in inputs}
        reference = open_reference(example.model(feeds))
        results = zip(reference.outputs, run_model(example.model(typed), typed), run_all(reference, feeds), strict=True)
        for port, actual, expected in results:
            assert (actual.dtype, actual.shape) == (dtype if port.name in outputs else expected.dtype, expected.shape)
            assert_near(actual, expected, dtype)


def assert_near(actual, expected, changed):
    if "O" in (actual.dtype.kind, expected.dtype.kind):
        assert as_type(actual, bool).tolist() == as_type(expected, bool).tolist()
        return
    coarsest = min(bits_of(t) for t in (changed, expected.dtype, np.dtype("f")) if is_floating(t))
    expected = as_type(expected, float)
    tolerance = (1e-5 if coarsest >= 32 else 2**-7) * np.abs(expected[np.isfinite(expected)]).max(initial=1)
    if is_integer(actual.dtype):  # truncated, and wrapped around
        finite = np.isfinite(expected)
        actual, expected = actual[finite], np.trunc(expected[finite]).astype(np.int64).astype(actual.dtype)
    np.testing.assert_allclose(as_type(actual, float), as_type(expected, float), 0, tolerance)


def scattered(x):
    """The same elements, read-only, with the axes in the other order, backwards and with gaps."""
    view = np.zeros([2 * size for size in x.shape[::-1]], x.dtype)[(*[slice(None, None, -2)] * x.ndim, ...)].T
    view[...] = x
    view.flags.writeable = False
    return view


@pytest.mark.parametrize("name", NAMES)
def test_the_memory_layout_does_not_matter(name):
    for example in varied(name, 3):
        model = example.model(example.feeds)
        expected = run_all(open_reference(model), example.feeds)
        for session in (open_reference(model), open_session(model)):
            actual = run_all(session, {key: scattered(x) for key, x in example.feeds.items()})
            assert_same(actual, expected, 2e-3 if expected[0].itemsize < 4 else 1e-5, 1e-5)


# From this axis on, an operator ties the first input's sizes to something that the test leaves as it is.
FIRST_TIED_AXIS = {
    0: "AffineGrid ArgMax ArgMin ConvTranspose Gather LSTM Pad Reshape Resize RNN RoiAlign Scatter ScatterND",
    1: "Attention ConvInteger DequantizeLinear DFT GatherND InstanceNormalization LayerNormalization STFT "
    "NegativeLogLikelihoodLoss NonMaxSuppression QuantizeLinear RMSNormalization ReverseSequence ScatterElements "
    "SoftmaxCrossEntropyLoss TensorScatter",
    2: "AveragePool Col2Im Conv DeformConv GRU LpPool MaxPool PRelu RotaryEmbedding",
}


@pytest.mark.parametrize("name", NAMES)
def test_empty_tensors(name):
    """Empties one axis of the first input, and the same axis of inputs that match it. onnx infers the shapes."""
    for example in varied(name, 2):
        first = example.feeds[example.node.input[0]]
        shaped_by = find_operator("", name, example.opset).shaped_by
        fixed = {key: example.feeds[key] for index, key in enumerate(example.node.input) if key and index in shaped_by}
        for axis in range(first.ndim):
            feeds = {
                key: x.take([], axis) if x.shape[: axis + 1] == first.shape[: axis + 1] else x
                for key, x in example.feeds.items()
            } | fixed
            model = example.model(feeds)
            try:
                actual = run_model(model, feeds)
            except (Fail, InvalidArgument) as error:
                if not any(name in names.split() for tied, names in FIRST_TIED_AXIS.items() if axis >= tied):
                    assert_onnx_refuses(model, fixed)
                assert isinstance(error.__cause__, OrtError | None), "numpy's message tells a user little"
                continue
            for y, info in zip(actual, inferred_outputs(model, fixed, strict=False), strict=True):
                for dim, size in zip(info.type.tensor_type.shape.dim, y.shape):
                    assert dim.dim_value == size or not dim.HasField("dim_value")


def inferred_outputs(model, constants, strict):
    model.graph.initializer.extend(numpy_helper.from_array(x, key) for key, x in constants.items())
    return onnx.shape_inference.infer_shapes(model, strict_mode=strict).graph.output


def assert_onnx_refuses(model, constants):
    with pytest.raises(onnx.shape_inference.InferenceError):
        inferred_outputs(model, constants, strict=True)


@pytest.mark.parametrize("name", NAMES)
def test_older_opsets_against_onnxruntime(name):
    for example in varied(name, 3):
        attributes = {attribute.name: attribute.s for attribute in example.node.attribute}
        if "dilations" in attributes and attributes.get("auto_pad", b"").startswith(b"SAME"):
            continue  # ONNX Runtime pads as if there were none
        if attributes.get("reduction") == b"mean" and name.startswith("Scatter"):
            continue  # older opsets lack this reduction, and ONNX Runtime takes it for "none"
        opset = defs.get_schema(name, example.opset).since_version - 1
        while opset >= 7 and defs.has(name, opset):
            model = example._replace(opset=opset).model(example.feeds)
            try:
                expected = run_on_onnxruntime(model, example.feeds)
            except Exception:  # the example needs a later opset
                break
            if name == "MeanVarianceNormalization":  # ONNX Runtime leaves out the epsilon
                expected = [np.nan_to_num(expected[0])]
            coarse = expected[0].itemsize < 4
            assert_same(run_model(model, example.feeds), expected, 2e-3 if coarse else 1e-4, 1e-3 if coarse else 1e-5)
            opset = defs.get_schema(name, opset).since_version - 1
