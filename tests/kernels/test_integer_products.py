import numpy as np
import pytest
from onnx.helper import make_node

from support.engine import assert_native, assert_native_node, dynamic_model, normal, whole
from support.models import make_model, node_model, open_session, run_node

pytestmark = pytest.mark.by_feature

SIZES = [(1, 1, 1), (1, 70, 200), (5, 3, 17), (7, 513, 65), (13, 1100, 48), (200, 33, 130), (2, 64, 1)]
MICROSOFT = {"domain": "com.microsoft"}


@pytest.mark.parametrize("types", [(np.uint8, np.int8), (np.uint8, np.uint8), (np.int8, np.int8)])
@pytest.mark.parametrize(("rows", "depth", "columns"), SIZES)
def test_integer_products_are_exact(rows, depth, columns, types):
    a, b = whole(types[0], rows, depth), whole(types[1], depth, columns)
    assert_native_node("MatMulInteger", a, b, constant=[1])
    assert_native_node("MatMulInteger", a, b, types[0](7), whole(types[1], columns), constant=[1, 3])


@pytest.mark.parametrize(("depth", "columns"), [(259, 300), (70, 1030)])
def test_one_row_reads_several_panels_at_once(depth, columns):
    a, b = whole(np.uint8, 1, depth), whole(np.int8, depth, columns)
    a[0, :8], b[:4], b[4:8] = 255, -128, 127
    assert_native_node("MatMulInteger", a, b, np.uint8(7), whole(np.int8, columns), constant=[1, 3])
    scaled = normal(1, depth), b, abs(normal(columns)) / 100, np.int8(0), normal(columns)
    assert_native_node("DynamicQuantizeMatMul", *scaled, constant=[1, 2, 3, 4], **MICROSOFT)
    grids = np.float32(0.1), np.uint8(9), b, np.float32(0.1), np.int8(3), whole(np.int32, columns, within=(-999, 999))
    assert_native_node("QGemm", a, *grids, constant=range(1, 7), **MICROSOFT)


@pytest.mark.parametrize("weight", [-128, -65, -64, -33, -32, 32, 33, 64, 65, 127])
def test_the_largest_bytes_do_not_saturate(weight):
    a, b = np.full((7, 64), 255, np.uint8), np.full((64, 20), weight, np.int8)
    assert (run_node("MatMulInteger", a, b, constant=[1]) == 255 * weight * 64).all()


@pytest.mark.parametrize("spread", [10, 20, 30])
def test_small_and_large_weights_mix(spread):
    b = normal(1001, 83, scale=spread).clip(-128, 127).astype(np.int8)
    assert_native_node("MatMulInteger", whole(np.uint8, 7, 1001, within=(250, 255)), b, constant=[1])


@pytest.mark.parametrize("zero", [0, 9, 77, 255])
@pytest.mark.parametrize(("rows", "depth"), [(1, 64), (7, 250), (200, 96), (15, 2100), (6, 77)])
def test_rows_near_their_zero_point_are_exact_with_any_weights(rows, depth, zero):
    """Rows of spreads from 1 to 50 have spans of every length, and different numbers of outliers."""
    a = (zero + normal(rows, depth) * np.geomspace(1, 50, rows)[:, None]).clip(0, 255).astype(np.uint8)
    a[:, 5], a[::3, 40:44] = 255, 0
    extremes = np.tile(np.int8([127, -128]), (depth, 130))
    for b in (whole(np.int8, depth, 261), extremes, whole(np.int8, depth, 270, within=(-20, 63))):
        assert_native_node("MatMulInteger", a, b, np.uint8(zero), whole(np.int8, b.shape[1]), constant=[1, 3])


@pytest.mark.parametrize(("zero", "sign"), [(0, 1), (128, 1), (128, -1)])
def test_spans_end_before_their_sums_overflow(zero, sign):
    """Each row has one size, so that some tile lies on either side of each limit."""
    a = np.repeat(zero + sign * np.arange(70 if zero else 140), 6).astype(np.uint8)[:, None].repeat(64, 1)
    assert_native_node("MatMulInteger", a, np.tile(np.int8([127, -128]), (64, 128)), np.uint8(zero), constant=[1])


@pytest.mark.parametrize("zero", [0, 120])
def test_batches_and_groups_go_by_spans_with_their_own_rows(zero):
    a = (zero + normal(3, 2, 9, 68, scale=20)).clip(0, 255).astype(np.uint8)
    for batch in [(3, 2), (2,), (3, 1)]:
        b = whole(np.int8, *batch, 68, 260)
        assert_native_node("MatMulInteger", a, b, np.uint8(zero), np.int8(3), constant=[1, 3])
    image = (zero + normal(2, 2 * 21, 5, 6, scale=20)).clip(0, 255).astype(np.uint8)
    filters = whole(np.int8, 2 * 257, 21, 2, 2)
    assert_native_node("ConvInteger", image, filters, np.uint8(zero), np.int8(-2), constant=[1, 3], group=2)


@pytest.mark.parametrize("x", [normal(3, 1001), np.abs(normal(5)), np.zeros(20, np.float32), normal(70001)], ids=len)
def test_dynamic_quantization(x):
    assert_native_node("DynamicQuantizeLinear", x, outputs=3)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_quantizing_rounds_to_even_and_saturates(dtype):
    x = np.arange(-300, 300, 0.5, np.float32).reshape(3, -1)
    assert_native_node("QuantizeLinear", x, np.float32(1), dtype(3))
    assert_native_node("QuantizeLinear", x, np.float32([1, 2, 0.3]), dtype([0, 1, 2]), axis=0)
    assert_native_node("DequantizeLinear", whole(dtype, 3, 37), np.float32([1, 2, 0.3]), dtype([0, 1, 2]), axis=0)


def test_a_dynamically_quantized_layer_converts_in_its_epilogue():
    nodes = [
        make_node("DynamicQuantizeLinear", ["x"], ["steps", "scale", "zero"]),
        make_node("MatMulInteger", ["steps", "weight", "zero"], ["product"]),
        make_node("Cast", ["product"], ["floats"], to=1),
        make_node("Mul", ["floats", "scale"], ["y"]),
    ]
    feeds = {"x": normal(11, 56)}
    calls = assert_native(make_model(nodes, feeds, ["y"], {"weight": whole(np.int8, 56, 33)}), feeds)
    assert [call for call in calls if "MatMulInteger" in call] == ["MatMulInteger+Cast+Mul"]


@pytest.mark.parametrize("constant", [(), (1,)])
@pytest.mark.parametrize(
    "shapes", [((9,), (9, 20)), ((2, 3, 9), (9,)), ((2, 3, 5, 12), (2, 3, 12, 21)), ((2, 3, 5, 7), (3, 7, 40))]
)
def test_vectors_batches_and_a_second_factor_that_is_fed(shapes, constant):
    a, b = whole(np.uint8, *shapes[0]), whole(np.uint8, *shapes[1])
    assert_native_node("MatMulInteger", a, b, np.uint8(3), np.uint8(200), constant=constant)


@pytest.mark.parametrize("constant", [range(1, 8), (3,), ()])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_a_product_is_quantized_again(dtype, constant):
    a, b = whole(dtype, 2, 50, 37), whole(np.int8, 37, 70)
    scales = np.float32(2.0) ** whole(np.int8, 70, within=(-9, -6))
    inputs = a, np.float32(0.5), dtype(5), b, scales, np.zeros(70, np.int8), np.float32(1), dtype(100)
    assert_native_node("QLinearMatMul", *inputs, constant=constant)


@pytest.mark.parametrize("result", [(), (np.float32(4), np.uint8(120))], ids=["float", "quantized"])
@pytest.mark.parametrize(("transA", "transB"), [(0, 0), (0, 1), (1, 1)])
def test_quantized_gemm(transA, transB, result):
    a, b = whole(np.uint8, *(7, 21)[:: 1 - 2 * transA]), whole(np.int8, *(21, 19)[:: 1 - 2 * transB])
    inputs = a, np.float32(0.25), np.uint8(9), b, np.float32(1 / 32), np.int8(0), whole(np.int32, 19, within=(-99, 99))
    settings = {"alpha": 2.0, "transA": transA, "transB": transB, "constant": range(1, 7 + len(result))}
    assert_native_node("QGemm", *inputs, *result, **settings, **MICROSOFT)


def test_a_product_quantizes_its_own_input():
    weights = whole(np.int8, 45, 33), np.abs(normal(33, scale=0.01)), whole(np.int8, 33, within=(-3, 3)), normal(33)
    assert_native_node("DynamicQuantizeMatMul", normal(2, 6, 45), *weights, constant=range(1, 5), **MICROSOFT)


def test_a_product_quantizes_its_own_input_of_any_number_of_rows():
    nodes = [make_node("DynamicQuantizeMatMul", ["x", "weight", "scale"], ["y"], **MICROSOFT)]
    runs = [{"x": normal(rows, 45)} for rows in (3, 5, 0)]
    constants = {"weight": whole(np.int8, 45, 33), "scale": np.abs(normal(33, scale=0.01))}
    assert_native(dynamic_model(nodes, runs[0], ["y"], constants), *runs)


def test_a_layer_stays_8_bits_wide_through_its_epilogue():
    nodes = [
        make_node("MatMulInteger", ["x", "weight"], ["product"]),
        make_node("Cast", ["product"], ["floats"], to=1),
        make_node("Mul", ["floats", "scale"], ["scaled"]),
        make_node("Abs", ["scaled"], ["size"]),
        make_node("QuantizeLinear", ["size", "step", "zero"], ["y"]),
    ]
    runs = [{"x": whole(np.uint8, rows, 40)} for rows in (300, 1, 7)]
    constants = {"weight": whole(np.int8, 40, 21), "scale": normal(21), "step": np.float32(999), "zero": np.int8(-70)}
    calls = assert_native(dynamic_model(nodes, runs[0], ["y"], constants), *runs)
    assert calls == ["MatMulInteger+Cast+Mul+Abs+QuantizeLinear"]


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_packed_weights_give_their_originals_back(dtype):
    for model, _ in (
        node_model("MatMulInteger", [whole(dtype, 2, 37), whole(dtype, 37, 83)], constant=[1]),
        node_model("ConvInteger", [whole(dtype, 1, 6, 5, 5), whole(dtype, 10, 3, 3, 3)], constant=[1], group=2),
    ):
        assert open_session(model).origin.read()[0] == model.SerializeToString()


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(("dtype", "by_column"), [(np.int8, True), (np.uint8, False)])
def test_a_quantized_lstm(direction, dtype, by_column):
    sides, hidden = 1 + (direction == "bidirectional"), 21
    shape = (sides, 4 * hidden) if by_column else (sides,)
    parameters = np.abs(normal(*shape, scale=0.003)), np.full(shape, 0 if by_column else 131, dtype)
    weights = whole(dtype, sides, 7, 4 * hidden), whole(dtype, sides, hidden, 4 * hidden), normal(sides, 8 * hidden)
    settings = {"hidden_size": hidden, "direction": direction, "outputs": 3, "constant": [1, 2, 3, 8, 9, 10, 11]}
    for optional in ([None] * 3, [np.int32([5, 0, 2]), *[normal(sides, 3, hidden)] * 2]):
        inputs = normal(5, 3, 7), *weights, *optional, None, *parameters, *parameters
        assert_native_node("DynamicQuantizeLSTM", *inputs, **settings, **MICROSOFT)


@pytest.mark.parametrize(
    ("batch", "hidden", "zero", "shaped"),
    [
        (2, 256, 0, np.abs),
        (8, 256, 0, np.positive),
        (200, 64, 0, np.positive),
        (13, 260, 5, np.positive),
        (5, 256, 0, np.sign),
    ],
)
def test_a_wide_quantized_lstm_goes_by_spans(batch, hidden, zero, shaped):
    """A single step keeps a last place's difference from becoming a whole step of the next one's states."""
    parameters = np.float32([0.001, 0.002]), np.full(2, zero, np.int8)
    weights = whole(np.int8, 2, 70, 4 * hidden), whole(np.int8, 2, hidden, 4 * hidden), normal(2, 8 * hidden)
    settings = {"hidden_size": hidden, "direction": "bidirectional", "outputs": 3, "constant": [1, 2, 3, 8, 9, 10, 11]}
    states = shaped(normal(2, batch, hidden))
    inputs = normal(1, batch, 70), *weights, None, states, states, None, *parameters, *parameters
    assert_native_node("DynamicQuantizeLSTM", *inputs, **settings, **MICROSOFT)
