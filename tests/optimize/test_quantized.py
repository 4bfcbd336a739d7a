"""QDQ models come to compute on integers, and give the results of their own nodes and of ONNX Runtime."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

from pyort.runtime.options import ENABLE_BASIC
from support.engine import int64
from support.models import assert_same, open_reference, open_session, run_all
from support.quantized import STEP, Net, checked, nodes_of, operators_of

Q, DQ = "QuantizeLinear", "DequantizeLinear"
BYTES = [np.uint8, np.int8]
FLOAT_PRODUCTS = {"Conv", "MatMul", "Gemm"}


def assert_operators(session, *names):
    assert sorted(operators_of(session).elements()) == sorted(names)


def convolved(net, x, channels=8, **weight):
    return net.op("Conv", x, net.weight(8, channels, 3, 3, **weight), net.bias(8), pads=[1] * 4)


@pytest.mark.parametrize("domain", ["", "com.microsoft"])
@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize(
    "weight", [{}, {"axis": 0}, {"dtype": np.uint8, "symmetric": False}, {"axis": 0, "symmetric": False}], ids=str
)
def test_convolutions_pass_unsigned_bytes_to_each_other(dtype, weight, domain):
    net = Net(dtype, domain)
    first = net.pair(convolved(net, net.pair(net.input(2, 8, 9, 9)), **weight))
    second = net.op("Conv", first, net.weight(8, 1, 3, 3, **weight), group=8, strides=[2, 2])
    session = checked(net, net.pair(second), peer=weight.get("symmetric", True) or "axis" not in weight)
    assert_operators(session, Q, "QLinearConv", "QLinearConv", DQ)
    assert {node.inputs[0].fact.dtype for node in nodes_of(session)[1:]} == {np.dtype(np.uint8)}


@pytest.mark.parametrize(
    ("activation", "grid", "is_dropped"),
    [
        (["Relu"], (STEP, -128), True),
        (["Relu"], (STEP, 0), False),
        (["Clip", np.float32(0), np.float32(6)], (6 / 255, -128), True),
        (["Clip", np.float32(0), np.float32(2)], (6 / 255, -128), False),
        (["Clip", None, np.float32(7)], (STEP, 0), True),
    ],
)
def test_an_activation_goes_only_if_quantizing_saturates_there(activation, grid, is_dropped):
    net = Net(np.int8)
    y = net.op(activation[0], convolved(net, net.pair(net.input(1, 8, 9, 9))), *activation[1:])
    operators = operators_of(checked(net, net.pair(y, *grid)))
    assert (activation[0] not in operators) == ("QLinearConv" in operators) == is_dropped
    assert ("ConvInteger" in operators) != is_dropped


@pytest.mark.parametrize(
    ("kind", "operator"),
    [("float", "QLinearConv"), ("own scale", "QLinearConv"), ("huge", "ConvInteger"), ("input", "ConvInteger")],
)
def test_kinds_of_bias(kind, operator):
    net = Net()
    x, weight = net.pair(net.input(1, 8, 9, 9)), net.weight(8, 8, 3, 3, axis=0)
    real = np.linspace(-1, 1, 8, dtype=np.float32)
    makers = {"float": lambda: real, "own scale": lambda: net.bias(8, 0.01), "input": lambda: net.fed(real)}
    bias = makers.get(kind, lambda: real * 1e9)()
    session = checked(net, net.pair(net.op("Conv", x, weight, bias)), peer=kind != "huge")
    assert operator in operators_of(session)


def test_a_bias_that_is_finer_than_the_sum_is_not_rounded():
    net = Net()
    x, weight = net.pair(net.input(1, 2, 9, 9), 1.0), net.weight(8, 2, 1, 1)
    y = net.pair(net.op("Conv", x, weight, net.bias(8, 1e-4)), 0.01)
    assert "ConvInteger" in operators_of(checked(net, y, peer=False))


def test_a_block_as_training_exports_it():
    """Weights are floats behind a pair, only the inputs of products are quantized, and a residual stays real."""
    net = Net(np.int8)

    def convolve(x):
        scale, zero = np.full(8, 0.002, np.float32), np.zeros(8, np.int8)
        steps = net.op(Q, net.random.uniform(-0.12, 0.12, (8, 8, 3, 3)).astype(np.float32), scale, zero, axis=0)
        return net.op("Conv", net.pair(x, STEP, 0), net.op(DQ, steps, scale, zero, axis=0), pads=[1] * 4)

    x = net.op("Relu", convolve(net.input(1, 8, 6, 6)))
    statistics = [np.linspace(0.5, 1, 8, dtype=np.float32)] * 4
    y = net.op("Add", net.op("BatchNormalization", convolve(x), *statistics), x)
    assert operators_of(checked(net, y))["ConvInteger"] == 2


def test_each_reader_dequantizes_for_itself():
    net = Net()
    x = net.pair(net.input(1, 8, 6, 6))
    total = net.pair(net.op("Add", net.pair(convolved(net, x)), x))
    session = checked(net, total, net.op("Neg", x), net.op("Shape", x))
    assert all(len(node.outputs[0].readers) <= 1 for node in nodes_of(session) if node.op_type == DQ)
    assert operators_of(session)[DQ] == 4


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("is_quantized", [True, False])
@pytest.mark.parametrize("weight", [{}, {"axis": 1}, {"axis": 1, "dtype": ml_dtypes.int4, "bits": 4}], ids=str)
def test_a_product_with_a_weight(dtype, is_quantized, weight):
    net = Net(dtype)
    y = net.op("MatMul", net.pair(net.input(2, 9, 40)), net.weight(40, 24, **weight))
    session = checked(net, net.pair(y) if is_quantized else y, peer="bits" not in weight)
    assert_operators(session, Q, *(("QLinearMatMul", DQ) if is_quantized else ("MatMulIntegerToFloat",)))


def test_a_product_of_two_activations():
    net = Net(np.int8, opset=19)  # From opset 21 on, ONNX Runtime fails to move signed pairs.
    keys = net.op("Transpose", net.pair(net.input(2, 9, 8), 0.03), perm=[0, 2, 1])
    y = net.pair(net.op("MatMul", net.pair(net.input(2, 7, 8)), keys))
    assert_operators(checked(net, y), Q, Q, "Transpose", "QLinearMatMul", DQ)


@pytest.mark.parametrize("is_quantized", [True, False])
@pytest.mark.parametrize("attributes", [{}, {"transB": 1}, {"transA": 1, "alpha": 0.5, "beta": 2.0}], ids=str)
@pytest.mark.parametrize("bias", [(24,), (1, 24), (24, 1)], ids=str)
def test_gemm(attributes, bias, is_quantized):
    net = Net()
    x, weight = net.pair(net.input(24, 24)), net.weight(24, 24, axis=1 - attributes.get("transB", 0))
    y = net.op("Gemm", x, weight, net.bias(24) if len(bias) == 1 else net.bias(bias, 0.01), **attributes)
    operators = operators_of(checked(net, net.pair(y) if is_quantized else y, peer=len(bias) == 1))
    assert operators["QGemm"] == 1
    assert ("Add" in operators) == (not is_quantized or bias == (24, 1))


def test_a_weight_may_be_transposed_and_reshaped_after_it_is_dequantized():
    net = Net()
    matrix = net.op("Transpose", net.weight(24, 40, axis=0))
    filters = net.op("Unsqueeze", net.op("Transpose", net.weight(3, 8, 6, axis=2), perm=[2, 1, 0]), int64(2))
    product = net.pair(net.op("MatMul", net.pair(net.input(9, 40)), matrix))
    image = net.pair(net.op("Conv", net.pair(net.input(1, 8, 1, 30)), filters))
    assert_operators(checked(net, product, image), Q, Q, "QLinearMatMul", "QLinearConv", DQ, DQ)


@pytest.mark.parametrize("miss", ["scales along the depth", "scales by input channel", "16 bits", "float weight"])
def test_near_misses_stay_in_floats(miss):
    net = Net(np.int16 if miss == "16 bits" else np.uint8)
    x = net.input(1, 8, 8, 8)
    if miss == "scales along the depth":
        y = net.op("MatMul", net.pair(x), net.weight(8, 8, axis=0))
    elif miss == "scales by input channel":
        scales = np.linspace(0.02, 0.05, 8, dtype=np.float32)
        y = convolved(net, net.op(DQ, net.op(Q, x, scales), scales))
    else:
        y = net.op(
            "Conv", net.pair(x), np.ones((2, 8, 1, 1), np.float32) if "float" in miss else net.weight(2, 8, 1, 1)
        )
    assert FLOAT_PRODUCTS & operators_of(checked(net, net.pair(y), peer=False)).keys()


MOVERS = {
    "MaxPool": ((), {"kernel_shape": [3, 3], "pads": [1] * 4, "strides": [2, 2]}),
    "Resize": ((None, np.float32([1, 1, 2, 1.5])), {}),
    "Reshape": ((int64(4, -1),), {}),
    "Transpose": ((), {"perm": [0, 2, 3, 1]}),
    "Squeeze": ((int64(0),), {}),
    "Unsqueeze": ((int64(0),), {}),
    "Flatten": ((), {}),
    "Slice": ((int64(1), int64(3), int64(2)), {}),
    "Gather": ((int64(3, 1),), {"axis": 1}),
    "Pad": ((int64(0, 0, 1, 2, 0, 0, 2, 1),), {}),
    "DepthToSpace": ((), {"blocksize": 2}),
    "SpaceToDepth": ((), {"blocksize": 2}),
    "Expand": ((int64(2, 1, 1, 1),), {}),
    "Tile": ((int64(1, 2, 1, 1),), {}),
}


def moved_types(session, op_type):
    return [node.inputs[0].fact.dtype for node in nodes_of(session) if node.op_type == op_type]


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("op_type", MOVERS)
@pytest.mark.parametrize("grid", [(), (0.03, 9)], ids=["same grid", "other grid"])
def test_a_mover_between_pairs_moves_bytes(op_type, dtype, grid):
    net, (operands, attributes) = Net(dtype), MOVERS[op_type]
    y = net.pair(net.op(op_type, net.pair(net.input(1, 8, 6, 6)), *operands, **attributes), *grid)
    session = checked(net, y, peer=not grid)
    assert moved_types(session, op_type) == [np.uint8]
    assert_operators(session, op_type, Q, *["LookUp"] * bool(grid), DQ)


@pytest.mark.parametrize("op_type", [name for name in MOVERS if name not in ("Slice", "Gather")])
def test_quantizing_rises_to_the_convolution(op_type):
    net, (operands, attributes) = Net(np.int8), MOVERS[op_type]
    x = net.op("Relu", convolved(net, net.pair(net.input(1, 8, 6, 6))))
    y = net.pair(net.op(op_type, x, *operands, **attributes), STEP, -128)
    assert_operators(checked(net, y), Q, "QLinearConv", op_type, DQ)


def test_split_and_concat():
    net = Net(np.int8)
    first, second = net.op("Split", net.pair(net.input(1, 16, 6, 6)), axis=1, num_outputs=2, outputs=2)
    other = net.pair(net.input(1, 3, 6, 6), 0.02)
    parts = first, convolved(net, net.pair(second)), other, other, np.ones((1, 1, 6, 6), np.float32)
    session = checked(net, net.pair(net.op("Concat", *parts, axis=1)))
    assert_operators(session, Q, "Split", "QLinearConv", Q, "LookUp", "Concat", DQ)


@pytest.mark.parametrize(
    ("op_type", "operands", "attributes"),
    [
        ("Resize", (None, np.float32([1, 1, 2, 2])), {"mode": "linear"}),
        ("Pad", (int64(0, 0, 1, 1, 0, 0, 1, 1), np.float32(0.01)), {}),
        ("MaxPool", (), {"kernel_shape": [2, 2], "outputs": 2}),
    ],
)
def test_what_computes_new_numbers_stays_real(op_type, operands, attributes):
    net = Net()
    results = net.op(op_type, net.pair(net.input(1, 2, 6, 6)), *operands, **attributes)
    session = checked(net, *([results] if isinstance(results, str) else results))
    assert moved_types(session, op_type) == [np.float32]


def test_a_negative_scale_is_not_moved_past_a_maximum():
    net = Net()
    y = net.op("MaxPool", net.pair(net.input(1, 2, 6, 6), -STEP), kernel_shape=[2, 2])
    assert moved_types(checked(net, y, peer=False), "MaxPool") == [np.float32]


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("grid", [(), (0.02, -30), (0.04, -128)])
def test_two_pairs_become_one_as_in_onnxruntime(dtype, grid):
    net = Net(dtype)
    y = net.op("Neg", net.pair(net.pair(net.op("Neg", net.input(40, 40))), *grid))
    assert_operators(checked(net, y, spelled_out=not grid), "Neg", Q, DQ, "Neg")
    session = open_session(net.model(y), config={"session.disable_double_qdq_remover": "1"})
    assert_same(run_all(session, net.feeds), run_all(open_reference(net.model(y)), net.feeds))


def test_signed_inputs_and_outputs_keep_their_type():
    net = Net(np.int8, opset=19)
    x = net.fed(net.random.integers(-40, 40, (1, 6, 6, 8), np.int8))
    inner = net.pair(convolved(net, net.op("Transpose", net.dequantize(x), perm=[0, 3, 1, 2])))
    y = net.quantize(net.op("Flatten", convolved(net, inner)))
    session = checked(net, y, net.quantize(net.dequantize(x)))
    assert moved_types(session, "QLinearConv") == [np.int8, np.uint8]


@pytest.mark.parametrize("is_cast", [False, True])
def test_signed_operators_are_shifted_unless_something_reads_their_steps(is_cast):
    net, microsoft = Net(np.int8), {"domain": "com.microsoft"}
    x, grid = net.op(Q, net.input(2, 8), np.float32(STEP), output_dtype=3), net.grid()
    total = net.op("QLinearAdd", x, grid[0], None, np.arange(8, dtype=np.int8), *grid, *grid, **microsoft)
    gate = net.op("QLinearSigmoid", total, *grid, *net.grid(1 / 256, -128), **microsoft)
    joined = net.op("QLinearConcat", *grid, total, *grid, gate, *net.grid(1 / 256, -128), axis=0, **microsoft)
    session = checked(net, net.dequantize(joined), *[net.op("Cast", gate, to=1)] * is_cast, peer=False)
    assert moved_types(session, "QLinearAdd") == [np.int8 if is_cast else np.uint8]


def branch(net, build):
    outer, net.nodes = net.nodes, []
    result = helper.make_empty_tensor_value_info(build())
    graph, net.nodes = helper.make_graph(net.nodes, "branch", [], [result]), outer
    return graph


@pytest.mark.parametrize("condition", [True, False])
def test_subgraphs_take_quantized_weights_from_outside(condition):
    net = Net(np.int8)
    x, weight = net.input(9, 32), net.weight(32, 24, axis=1)
    then = branch(net, lambda: net.pair(net.op("MatMul", net.pair(x), weight)))
    otherwise = branch(net, lambda: net.op("MatMul", x, weight))
    y = net.op("If", net.fed(np.array(condition)), then_branch=then, else_branch=otherwise)
    assert_operators(checked(net, y, peer=condition), "If", Q, "QLinearMatMul", DQ, "MatMulNBits")


WIDTHS = [
    (ml_dtypes.int2, 2),
    (ml_dtypes.uint2, 2),
    (ml_dtypes.int4, 4),
    (ml_dtypes.uint4, 4),
    (np.int8, 8),
    (np.uint8, 8),
]


def assert_as_spelled_out(net, y):
    session = open_session(net.model(y))
    assert_same(run_all(session, net.feeds), run_all(open_reference(net.model(y)), net.feeds), atol=1e-5)
    return session


@pytest.mark.parametrize(("dtype", "bits"), WIDTHS)
@pytest.mark.parametrize("symmetric", [True, False])
@pytest.mark.parametrize(
    ("depth", "scales"),
    [(64, {}), (75, {"axis": 1}), (96, {"axis": 0, "block_size": 32}), (100, {"axis": 0, "block_size": 48})],
    ids=str,
)
def test_weight_only_products_keep_their_weights_packed(dtype, bits, symmetric, depth, scales):
    net = Net()
    weight = net.weight(depth, 131, dtype=dtype, bits=bits, symmetric=symmetric, **scales)
    assert_operators(assert_as_spelled_out(net, net.op("MatMul", net.input(2, 3, depth), weight)), "MatMulNBits")


@pytest.mark.parametrize("spelling", ["Gemm", "Transpose", "rows as blocks", "axis of blocks", "small blocks"])
def test_spellings_of_a_weight_in_blocks(spelling):
    net, int4 = Net(), {"dtype": ml_dtypes.int4, "bits": 4, "symmetric": False}
    if spelling == "rows as blocks":
        weight = net.op("Reshape", net.weight(48, 32, axis=0, **int4), int64(24, 64))
    elif spelling == "axis of blocks":
        weight = net.op("Reshape", net.weight(24, 2, 32, axis=2, block_size=32, **int4), int64(24, 64))
    else:
        weight = net.weight(24, 64, axis=1, block_size=4 if spelling == "small blocks" else 32, **int4)
    if spelling == "Gemm":
        y = net.op("Gemm", net.input(3, 64), weight, net.input(24), transB=1, alpha=0.5, beta=2.0)
    else:
        y = net.op("MatMul", net.input(3, 64), net.op("Transpose", weight))
    assert ("MatMulNBits" in operators_of(assert_as_spelled_out(net, y))) == (spelling != "small blocks")


def test_a_shared_weight_is_packed_once():
    net = Net()
    weight = net.weight(32, 32, axis=0, block_size=32, dtype=ml_dtypes.int4, bits=4)
    session = assert_as_spelled_out(net, net.op("MatMul", net.op("MatMul", net.input(3, 32), weight), weight))
    first, second = nodes_of(session)
    assert first.inputs[1].fact is second.inputs[1].fact


@pytest.mark.parametrize(("dtype", "bits"), WIDTHS[3:5])
@pytest.mark.parametrize("scales", [{}, {"axis": 0}, {"axis": 1}, {"axis": 1, "block_size": 16}], ids=str)
def test_a_table_of_embeddings_stays_quantized(dtype, bits, scales):
    net = Net()
    table = net.weight(50, 32, dtype=dtype, bits=bits, symmetric=False, **scales)
    session = assert_as_spelled_out(net, net.op("Gather", table, net.fed(int64([3, -1, 0], [49, 3, 7]))))
    assert moved_types(session, "Gather")[0].itemsize == 1


@pytest.mark.parametrize(
    "settings",
    [{"level": ENABLE_BASIC}, *({"config": {f"session.disable_{what}": "1"}} for what in ("quant_qdq", "prepacking"))],
    ids=str,
)
def test_settings_keep_the_float_operators(settings):
    net = Net()
    model = net.model(net.pair(convolved(net, net.pair(net.input(1, 8, 6, 6)))))
    assert_operators(open_session(model, **settings), Q, DQ, "Conv", Q, DQ)
