"""The operators that a case starts with, in the sizes that select each fast path, and the case of each seed."""

from functools import partial
from math import prod

import numpy as np

from pyort.runtime.options import BFLOAT16_KEY, PAIRED_PRODUCTS_KEY
from support.numerics import data, oracle
from support.numerics.algebra import contraction, rare_kernels, spectrum
from support.numerics.case import Case, Free
from support.numerics.chains import chain, laid_out, moved, transposed
from support.numerics.classical import encoders, predictors
from support.numerics.estimates import matmul
from support.numerics.families import packed_convolution
from support.numerics.images import fed_scales, filtered_image, grouped_transposition, regions, warp
from support.numerics.indexing import message_passing, ranking

DETERMINISTIC_KEY = "session.use_deterministic_compute"
SPINNING_KEY = "session.intra_op.allow_spinning"
MICROSOFT = "com.microsoft"


def _product(case, rows, depth, columns, *, is_fed=False, inputs_last=(), weights_last=()):
    x = case.input(*rows, depth, last=inputs_last) if inputs_last else laid_out(case, *rows, depth)
    is_gemm = len(rows) == 1 and case.chance(0.4)
    turns = int(is_gemm and case.chance(0.5))
    weight = case.weight(*(depth, columns)[:: 1 - 2 * turns], scale=depth**-0.5, is_fed=is_fed, last=weights_last)
    case.sometimes_ignore_a_feature(x, -1, weight, turns)
    if not is_gemm:
        return case.add("MatMul", [x, weight], (*rows, columns), matmul)
    factors = case.pick({}, {}, {"alpha": 0.3, "beta": -2.0})
    inputs = [x, weight, *[case.weight(columns)] * case.chance(0.7)]
    return case.add("Gemm", inputs, (*rows, columns), oracle.gemm, transA=0, transB=turns, **factors)


def product(case):
    rows = case.pick((case.batch(1, 2, 3, 7, 14, 40),), (case.batch(1, 2, 3), case.pick(1, 5, case.size(2, 9))))
    return _product(case, rows, case.pick(1, 3, 16, 33, 100), case.pick(2, 7, 16, 40, 70, 130), is_fed=case.chance(0.3))


def one_column_product(case):
    rows = case.pick((case.batch(1, 6, 100),), (case.batch(2, 1, 3), 5))
    return _product(case, rows, case.pick(1, 8, 50, 600), 1, is_fed=case.chance(0.2))


def deep_product(case):
    return _product(case, (case.batch(1, 2, 14, 5, 30),), case.pick(513, 1100, 2000), case.pick(5, 17, 64))


def shallow_product(case):
    return _product(case, (case.batch(80, 131, 30, 300),), case.pick(3, 16, 27, 200), case.pick(3, 8, 16, 24, 70))


def batched_product(case):
    batch, rows, depth, columns = case.batch(2, 1, 3), case.size(1, 9, 30), case.pick(4, 33), case.pick(1, 6, 35)
    x, other = laid_out(case, batch, 2, rows, depth), laid_out(case, batch, case.pick(1, 2), depth, columns)
    return case.add("MatMul", [x, other], (batch, 2, rows, columns), matmul)


def product_with_bfloat16_weights(case):
    return _product(case, (case.batch(1, 2, 7, 30),), case.pick(512, 530), 128, weights_last=[data.exact_in_bfloat16])


def _normal_in_bfloat16(random, x):
    return data.exact_in_bfloat16(random, np.where(np.abs(x) < 2.0**-50, 0, x))


def rounded_product(case):
    """The session rounds both factors to bfloat16, which loses nothing here."""
    case.config[BFLOAT16_KEY], last = "always", [_normal_in_bfloat16]
    return _product(case, (case.batch(1, 9, 30),), case.pick(32, 70), 40, inputs_last=last, weights_last=last)


def paired_product(case):
    case.config[PAIRED_PRODUCTS_KEY] = "1"
    if case.chance(0.2):
        return _convolution(case, 64, 128, (2, 2), [case.size(6, 7), 6])
    last = [data.exact_in_bfloat16] * case.chance(0.2)
    return _product(case, (case.batch(20, 41, 70),), case.pick(256, 300), case.pick(128, 150, 256), weights_last=last)


def _pads(case, extents):
    same = [extent // 2 for extent in extents]
    causal = [extent - 1 for extent in extents] + [0] * len(extents)
    return case.pick(same * 2, same * 2, causal, [0, 0] * len(extents), [case.pick(0, 1, 2, 3) for _ in same * 2])


def _convolution(
    case, channels, filters, kernel, sizes, *, group=1, stride=1, dilation=1, is_fed=False, batch=None, pads=None
):
    rank, extents = len(kernel), [(size - 1) * dilation + 1 for size in kernel]
    pads, batch = pads or _pads(case, extents), batch or case.batch(1, 2)
    x = laid_out(case, batch, channels, *sizes)
    scale = (channels // group * prod(kernel)) ** -0.5
    weight = case.weight(filters, channels // group, *kernel, scale=scale, is_fed=is_fed)
    case.sometimes_ignore_a_feature(x, 1, weight, 1)
    spans = zip(sizes, pads, pads[rank:], extents)
    shape = batch, filters, *((size + begin + end - extent) // stride + 1 for size, begin, end, extent in spans)
    steps = {"strides": [stride] * rank, "dilations": [dilation] * rank}
    inputs = [x, weight, *[case.weight(filters)] * case.chance(0.5)]
    return case.add("Conv", inputs, shape, oracle.conv, pads=pads, group=group, **steps)


def direct_convolution(case):
    if case.turn % 3 == 2:  # Most taps lie in the padding.
        return _convolution(case, 48, case.pick(9, 32), (3, 3), [case.size(3, 6, 9), 5], dilation=7, pads=[7] * 4)
    kernel = case.pick((1, 1), (3, 3), (2, 5), (3,), (2, 2, 2))
    sizes, steps = [case.size(9, 10, 13) for _ in kernel], case.pick({}, {"stride": 2}, {"dilation": 2})
    channels, filters = case.pick(1, 3, 8, 20), case.pick(1, 6, 12)
    return _convolution(case, channels, filters, kernel, sizes, is_fed=case.chance(0.2), **steps)


def fed_product(case):
    rows, depth, columns = case.batch(7, 1100), case.pick(64, 70), case.pick(9, 24)
    x = case.add("Mul", [case.input(rows, depth), case.weight(depth)])
    return case.add("MatMul", [x, case.weight(depth, columns, scale=depth**-0.5)], (rows, columns), matmul)


def grouped_convolution(case):
    group, kernel = case.pick(2, 3, 8), case.pick((1, 1), (3, 3), (5,))
    sizes = [case.size(5, 12, 9) for _ in kernel]
    return _convolution(case, group * case.pick(2, 4), group * case.pick(1, 4, 18), kernel, sizes, group=group)


def depthwise_convolution(case):
    channels, kernel = case.pick(3, 16, 40), case.pick((3, 3), (3, 3), (5, 5), (7,))
    sizes, steps = [case.size(13, 14, 19) for _ in kernel], case.pick({}, {}, {"stride": 2}, {"dilation": 2})
    y = _convolution(case, channels, channels, kernel, sizes, group=channels, is_fed=case.chance(0.2), **steps)
    if case.turn % 2:
        return y
    pointwise = case.weight(24, channels, *[1] * len(kernel), scale=channels**-0.5)
    plain = {"pads": [0, 0] * len(kernel), "strides": [1] * len(kernel), "dilations": [1] * len(kernel), "group": 1}
    return case.add("Conv", [y, pointwise], (y.shape[0], 24, *y.shape[2:]), oracle.conv, **plain)


def winograd_in_twos(case):
    """Small tiles are for images that are known to be small."""
    sizes = case.pick([7, 8], [8, 8], [6, 10])
    return _convolution(case, case.pick(48, 64), case.pick(48, 70), (3, 3), sizes)


def winograd_in_fours(case):
    sizes = [Free(case.size(12, 17, 5, 22)), Free(case.size(16, 11, 23))]
    return _convolution(case, case.pick(16, 20, 32), case.pick(16, 24, 40), (3, 3), sizes)


def winograd_along_lines(case):
    kernel, dilation = case.pick((3,), (4,), (5,), (7,), (11,), (1, 7), (2, 5)), case.pick(1, 1, 3)
    sizes = [case.size(200, 233, 191, 302)] if len(kernel) == 1 else [7, case.size(60, 67, 49)]
    return _convolution(case, case.pick(16, 32), case.pick(16, 20), kernel, sizes, dilation=dilation)


def transposed_convolution(case):
    kernel, stride = case.pick((3, 3), (2, 2), (4, 4), (5,), (8,), (3, 2)), case.pick(1, 2, 2, 3)
    rank, channels, filters = len(kernel), case.pick(1, 5, 16), case.pick(1, 4, 16)
    pads, extra = [case.pick(0, 0, 1) for _ in kernel * 2], [case.pick(0, stride - 1) for _ in kernel]
    x = laid_out(case, case.batch(1, 2), channels, *(case.size(4, 7, 9) for _ in kernel))
    weight = case.weight(channels, filters, *kernel, scale=0.3)
    spans = zip(x.shape[2:], kernel, pads, pads[rank:], extra)
    shape = x.shape[0], filters, *((size - 1) * stride + k + more - begin - end for size, k, begin, end, more in spans)
    inputs, attributes = [x, weight, *[case.weight(filters)] * case.chance(0.5)], {"output_padding": extra}
    return case.add(
        "ConvTranspose", inputs, shape, oracle.conv_transpose, pads=pads, strides=[stride] * rank, **attributes
    )


def pool(case):
    kernel, stride = case.pick((2, 2), (3, 3), (7, 7), (5,)), case.pick(1, 2)
    x = laid_out(case, case.batch(1, 2), case.pick(1, 5, 32), *(case.size(7, 12, 15) for _ in kernel))
    pads = [case.pick(0, size // 2) for size in kernel * 2]
    spans = zip(x.shape[2:], kernel, pads, pads[len(kernel) :])
    shape = *x.shape[:2], *((size + begin + end - k) // stride + 1 for size, k, begin, end in spans)
    window = {"kernel_shape": kernel, "pads": pads, "strides": [stride] * len(kernel)}
    if case.chance(0.3):
        return case.add("MaxPool", [x], shape, oracle.max_pool, **window)
    return case.add("AveragePool", [x], shape, oracle.average_pool, count_include_pad=case.pick(0, 1), **window)


def _rows(case):
    middle, last = case.pick((3, 7), (1, 49), (6, 64), (130, 5), (4, 333), (2, 5000))
    return laid_out(case, case.batch(1, 2, 5), middle, last)


def reduction(case):
    x, op_type = _rows(case), case.pick(*oracle.REDUCTIONS, "ReduceSum", "ReduceMean", "GlobalAveragePool")
    if op_type == "GlobalAveragePool":
        return case.add(op_type, [x], (*x.shape[:2], 1), lambda x: oracle.mean(x, (2,)))
    axes = case.pick((1,), (2,), (1, 2))
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    return case.add(op_type, [x, case.given(np.int64(axes))], shape, lambda x, _: oracle.REDUCTIONS[op_type](x, axes))


def softmax(case):
    x = _rows(case)
    if case.chance(0.5):  # This spreads the probabilities down to the subnormals.
        x = case.add("Mul", [x, case.number(25)])
    op_type, judge = case.pick(*[("Softmax", oracle.softmax)] * 2, ("LogSoftmax", oracle.log_softmax))
    return case.add(op_type, [x], oracle=judge, axis=case.pick(1, 2, 2))


def normalization(case):
    x, epsilon = _rows(case), case.pick(1e-5, 1e-12)
    _, channels, width = x.shape
    op_type = case.pick("Layer", "Layer", "RMS", "Instance", "Group", "SkipLayer", "SkipSimplifiedLayer")
    if op_type in ("Instance", "Group"):
        inputs, judge = [x, case.weight(channels), case.weight(channels)], oracle.group_normalization
        attributes = {"num_groups": 2 - channels % 2} if op_type == "Group" else {}
    elif op_type in ("Layer", "RMS"):
        inputs = [x, *(case.weight(width) for _ in range(1 + (op_type == "Layer")))]
        judge, attributes = partial(oracle.layer_normalization, centers=op_type == "Layer"), {"axis": 2}
    else:
        inputs, attributes = [x, case.input(*x.shape), case.weight(width)], {"domain": MICROSOFT}
        judge = partial(oracle.skip_normalization, centers=op_type == "SkipLayer")
    return case.add(f"{op_type}Normalization", inputs, oracle=judge, epsilon=epsilon, **attributes)


def spelled_normalization(case):
    x, axis, centers, node = _rows(case), case.pick(1, 2, 2), case.chance(0.6), case.node
    axes = case.given(np.int64([axis]))
    centered = node("Sub", [x, node("ReduceMean", [x, axes])]) if centers else x
    square = node("Pow", [centered, case.number(2)]) if case.chance(0.5) else node("Mul", [centered, centered])
    root = node("Sqrt", [node("Add", [node("ReduceMean", [square, axes]), case.number(1e-5)])])
    y = node("Div", [centered, root]) if case.chance(0.5) else node("Mul", [centered, node("Reciprocal", [root])])
    judge = partial(oracle.standardized, axes=(axis,), epsilon=1e-5, centers=centers)
    return case.judged("spelled-out normalization", [x], [y], [x.shape], judge)[0]


def _heads(case, key_heads):
    batch, depth = case.batch(1, 2), case.pick(8, 16, 20)
    queries, keys = case.size(1, 5, 20, 70), case.size(3, 17, 140)
    shapes = (batch, 2, queries, depth), (batch, key_heads, keys, depth), (batch, key_heads, keys, case.pick(depth, 5))
    return [case.input(*shape) for shape in shapes]


def _mask(case, queries, keys, *hidden):
    """`hidden` has the choices of what stands for a hidden key. False gives a mask of truth values."""
    shape, fill = (queries.shape[0], 1, case.pick(1, queries.shape[2]), keys.shape[2]), case.pick(*hidden)
    is_seen = case.generator().random(shape) < case.pick(0.2, 0.8)
    array = is_seen if fill is False else np.where(is_seen, 0, fill).astype(np.float32)
    return case.given(array, shape, is_fed=True, kinds=f"mask of {fill}")


def spelled_attention(case):
    (queries, keys, values), node = _heads(case, 2), case.node
    scores = node("MatMul", [queries, node("Transpose", [keys], perm=[0, 1, 3, 2])])
    op_type, number, scale = case.pick(("Mul", 0.3, np.float32(0.3)), ("Div", 4, 0.25))
    scores = node(op_type, [scores, case.number(number)])
    mask = _mask(case, queries, keys, -1e4, -np.inf, -3.4e38) if case.chance(0.6) else None
    y = node("MatMul", [node("Softmax", [node("Add", [scores, mask]) if mask else scores], axis=-1), values])
    shape, judge = (*queries.shape[:3], values.shape[3]), partial(oracle.attention, scale=scale)
    return case.judged("spelled-out attention", [queries, keys, values, mask], [y], [shape], judge)[0]


def attention(case):
    queries, keys, values = inputs = _heads(case, case.pick(1, 2))
    inputs += [_mask(case, queries, keys, False, -1e4, -np.inf)] if case.chance(0.5) else []
    shape = (*queries.shape[:3], values.shape[3])
    return case.add("Attention", inputs, shape, oracle.standard_attention, is_causal=case.pick(0, 1), scale=0.3)


def group_query_attention(case):
    batch, depth, length, past = case.batch(1, 2), case.pick(16, 32), case.size(1, 6, 40), case.size(0, 9, 130)
    inputs = [case.input(batch, length, heads * depth) for heads in (4, 2, 2)]
    inputs += [case.input(batch, 2, past, depth) for _ in range(2)]
    inputs.append(case.given(np.full(batch, past + length - 1, np.int32), [batch], is_fed=True))
    inputs.append(case.given(np.int32(past + length), is_fed=True))
    if turns := case.chance(0.5):
        angles = np.arange(170)[:, None] * 100 ** -np.linspace(0, 1, depth // 2)
        inputs += [case.given(np.float32(function(angles))) for function in (np.cos, np.sin)]
    shapes = inputs[0].shape, *[(batch, 2, past + length, depth)] * 2
    attributes = {"num_heads": 4, "kv_num_heads": 2, "scale": 0.2, "local_window_size": case.pick(-1, -1, 5)}
    attributes |= {"do_rotary": int(turns), "domain": MICROSOFT}
    y, *caches = case.add_several("GroupQueryAttention", inputs, shapes, oracle.group_query_attention, **attributes)
    case.outputs += [cache.name for cache in caches]
    return y


def recurrent(case):
    cell, direction = case.pick(*oracle.CELLS), case.pick("forward", "reverse", "bidirectional")
    steps, batch, depth, hidden = case.size(1, 2, 4), case.batch(1, 3, 9), case.pick(3, 20), case.pick(4, 16, 35)
    ways, width = 1 + (direction == "bidirectional"), oracle.CELLS[cell][1] * hidden
    weights = [case.weight(ways, width, size, scale=size**-0.5) for size in (depth, hidden)]
    inputs = [case.input(steps, batch, depth), *weights, case.weight(ways, 2 * width), None]
    inputs.append(case.input(ways, batch, hidden, is_finite=True))
    attributes = {"direction": direction, "hidden_size": hidden}
    attributes |= {"linear_before_reset": case.pick(0, 1)} if cell == "GRU" else {}
    return case.add(cell, inputs, (steps, ways, batch, hidden), partial(oracle.recurrent, cell), **attributes)


def linear_attention(case):
    batch, length, depth, width = case.batch(1, 2), case.size(1, 3), case.pick(4, 9), case.pick(5, 70)
    inputs = [case.input(batch, length, size, is_finite=True) for size in (depth, depth, width)]
    inputs += [case.input(batch, 1, depth, width, is_finite=True), None, case.input(batch, length, 1, is_finite=True)]
    attributes = {"q_num_heads": 1, "kv_num_heads": 1, "update_rule": "delta", "scale": 0.3, "domain": MICROSOFT}
    return case.add("LinearAttention", inputs, (batch, length, width), oracle.delta_rule, **attributes)


def _four_bits(case, columns, depth, block, has_zeros):
    """The codes, the scales and the zero points. Some codes equal their zero point, and so are weights of zero."""
    random, blocks = case.generator(), (*columns, depth // block)
    points = random.integers(0, 16, blocks, np.uint8) if has_zeros else np.full(blocks, 8, np.uint8)
    codes = random.integers(0, 16, (*blocks, block), np.uint8)
    codes = np.where(random.random(codes.shape) < case.pick(0, 0.5, 0.95), points[..., None], codes)
    points = np.pad(points, [(0, 0)] * len(columns) + [(0, blocks[-1] % 2)])
    codes, points = (x[..., ::2] | x[..., 1::2] << 4 for x in (codes, points))
    return (
        codes,
        case.weight(*blocks, scale=0.03, is_finite=True, last=[_moderate]),
        case.given(points) if has_zeros else None,
    )


def _moderate(random, x):
    return np.clip(x, -1e30, 1e30)


def four_bit_product(case):
    """The accuracy goes by the turn, so that any cycle of seeds reaches the kernel that rounds."""
    block, columns, accuracy = case.pick(32, 32, 128), case.pick(1, 20, 70), 4 * (case.turn % 3 == 1)
    x = case.input(case.batch(1, 2, 5, 40), depth := block * case.pick(1, 3))
    codes, scales, zeros = _four_bits(case, [columns], depth, block, case.chance(0.5))
    attributes = {"K": depth, "N": columns, "block_size": block, "accuracy_level": accuracy, "domain": MICROSOFT}
    inputs, label = [x, case.given(codes), scales, zeros], f"MatMulNBits (accuracy {accuracy})"
    return case.add("MatMulNBits", inputs, (x.shape[0], columns), oracle.matmul_nbits, label=label, **attributes)


def _bytes(case, dtype, *shape, is_fed=False):
    """Any bytes, or only the extremes, whose products overflow 16 bits in pairs."""
    random, limits, kind = case.generator(), np.iinfo(dtype), case.pick("any bytes", "extremes", "largest")
    choices = {"any bytes": range(limits.min, limits.max + 1), "extremes": (limits.min, 0, limits.max)}
    return case.given(
        random.choice(choices.get(kind, [limits.max]), shape).astype(dtype), shape, is_fed=is_fed, kinds=kind
    )


def integer_product(case):
    rows, depth, columns = case.batch(1, 2, 7, 40), case.pick(3, 32, 70, 600), case.pick(1, 16, 70)
    own, other = case.pick(np.uint8, np.int8), case.pick(np.uint8, np.int8)
    b, b_zero, shape = (
        _bytes(case, other, depth, columns),
        _bytes(case, other, *case.pick((), (columns,))),
        (rows, columns),
    )
    if case.chance(0.5):
        case.rows_are_independent, x = False, case.input(rows, depth, is_finite=True)
        a, scale, a_zero = case.add_several("DynamicQuantizeLinear", [x], [x.shape, (), ()], oracle.dynamic_quantize)
    else:
        a, scale, a_zero = _bytes(case, own, rows, depth, is_fed=True), case.number(0.02), _bytes(case, own)
        if case.chance(0.4):
            result = case.number(case.pick(0.05, 1.0)), _bytes(case, own)
            inputs = [a, scale, a_zero, b, case.number(0.003), b_zero, *result]
            return case.add(
                "DequantizeLinear", [case.add("QLinearMatMul", inputs, shape, oracle.quantized_matmul), *result]
            )
    y = case.add("MatMulInteger", [a, b, a_zero, b_zero], shape, oracle.matmul_integer)
    if case.chance(0.4):
        y = case.add("Add", [y, case.given(case.generator().integers(-9999, 9999, columns, np.int32))])
    return case.add("Mul", [case.add("Cast", [y], oracle=lambda x, to: x.astype(np.float32), to=1), scale])


def integer_convolution(case):
    (channels, group), kernel = case.pick((3, 1), (20, 1), (12, 3), (40, 40), (7, 7)), case.pick((1, 1), (3, 3), (5,))
    return _integer_convolution(case, channels, group, kernel, case.pick(1, 2))


def integer_winograd(case):
    return _integer_convolution(case, case.pick(16, 36), 1, (3, 3), 1)


def _integer_convolution(case, channels, group, kernel, stride):
    filters, pads = channels if group > 1 else 24, _pads(case, kernel)
    own, other = case.pick(np.uint8, np.int8), case.pick(np.uint8, np.int8)
    x = _bytes(case, own, case.batch(1, 2), channels, *(case.size(7, 12) for _ in kernel), is_fed=True)
    inputs = [x, _bytes(case, other, filters, channels // group, *kernel), _bytes(case, own), _bytes(case, other)]
    spans = zip(x.shape[2:], pads, pads[len(kernel) :], kernel)
    shape = x.shape[0], filters, *((size + begin + end - extent) // stride + 1 for size, begin, end, extent in spans)
    steps = {"strides": [stride] * len(kernel), "dilations": [1] * len(kernel)}
    y = case.add("ConvInteger", inputs, shape, oracle.conv_integer, pads=pads, group=group, **steps)
    return case.add("Cast", [y], oracle=lambda x, to: x.astype(np.float32), to=1)


def quantized_operators(case):
    """Takes bytes through a table and through a sum or a product, and then takes their mean."""
    dtype, shape = case.pick(np.uint8, np.int8), (case.batch(1, 2, 5), case.size(3, 49, 300), case.pick(1, 24, 100))
    x, other = (_bytes(case, dtype, *own, is_fed=True) for own in (shape, case.pick(shape, (shape[0], 1, shape[2]))))
    grids = [(case.number(case.pick(0.02, 0.5, 1 / 3)), _bytes(case, dtype)) for _ in range(4)]
    leaky = partial(oracle.quantized, lambda x: np.where(x < 0, x * np.float32(0.1), x))
    x = case.add("QLinearLeakyRelu", [x, *grids[0], *grids[1]], oracle=leaky, alpha=0.1, domain=MICROSOFT)
    op_type, function = case.pick(("QLinearAdd", np.add), ("QLinearMul", np.multiply))
    inputs = [x, *grids[1], other, *grids[2], *grids[3]]
    y = case.add(op_type, inputs, oracle=partial(oracle.quantized, function), domain=MICROSOFT)
    axis, inputs = case.pick(1, 2), [y, *grids[3]]
    mean = case.node("ReduceMean", [case.node("DequantizeLinear", inputs), case.given(np.int64([axis]))])
    shape = [1 if own == axis else size for own, size in enumerate(shape)]
    return case.judged("mean of steps", inputs, [mean], [shape], lambda *x: oracle.mean(oracle.real(*x), (axis,)))[0]


def four_bit_embedding(case):
    codes, scales, zeros = _four_bits(case, [9], width := case.pick(32, 96), 32, case.chance(0.5))
    count = case.batch(1, 4, 100)
    indices = case.given(case.generator().integers(-9, 9, count), [count], is_fed=True)
    inputs, attributes = [case.given(codes.reshape(9, -1)), indices, scales, zeros], {"block_size": 32}
    return case.add(
        "GatherBlockQuantized", inputs, (count, width), oracle.gather_blocks, domain=MICROSOFT, **attributes
    )


def rotation(case):
    batch, length, pairs = case.batch(1, 2), case.size(1, 6, 40), case.pick(3, 16, 20)
    inputs = [case.input(batch, 2, length, 2 * pairs), *(case.input(batch, length, pairs) for _ in range(2))]
    return case.add("RotaryEmbedding", inputs, oracle=oracle.rotary_embedding, interleaved=case.pick(0, 1))


def _routed(case, width):
    tokens = case.batch(1, 3, 20)
    attributes = {"k": case.pick(1, 2), "activation_type": case.pick("relu", "silu", "identity"), "domain": MICROSOFT}
    return [case.input(tokens, width), case.input(tokens, 3, is_finite=True)], attributes


def mixture(case):
    inputs, attributes = _routed(case, 21)
    for columns, depth in ((38, 21), (21, 38)):
        inputs += [case.weight(3, columns, depth, scale=0.2), case.weight(3, columns)]
    return case.add("MoE", inputs, oracle=oracle.mixture, normalize_routing_weights=case.pick(0, 1), **attributes)


def four_bit_mixture(case):
    (inputs, attributes), has_zeros, points = _routed(case, 64), case.chance(0.5), []
    for _ in range(2):
        codes, scales, zeros = _four_bits(case, [3, 64], 64, 32, has_zeros)
        inputs += [case.given(codes.reshape(3, 64, -1)), scales, case.weight(3, 64)]
        points.append(zeros)
    inputs += [None, None, None, *points] * has_zeros
    return case.add("QMoE", inputs, oracle=oracle.quantized_mixture, block_size=32, **attributes)


def resize(case):
    x = laid_out(case, case.batch(1, 2), case.pick(1, 3, 16), case.size(4, 7), case.size(5, 8, 12))
    mode = case.pick("nearest", "linear")
    # With other scales, nearest pixels hang on the rounding of ties, which the standard leaves open.
    scales = [case.pick(0.5, 1, 2, 2, 4, *(3, 1.5) * (mode == "linear")) for _ in range(2)]
    shape = *x.shape[:2], *(size * int(2 * scale) // 2 for size, scale in zip(x.shape[2:], scales))
    attributes = {
        "coordinate_transformation_mode": case.pick("half_pixel", "asymmetric"),
        "nearest_mode": case.pick("floor", "round_prefer_floor", "round_prefer_ceil"),
    }
    inputs = [x, None, case.given(np.float32([1, 1, *scales]))]
    return case.add("Resize", inputs, shape, oracle.resize, mode=mode, **attributes)


def forest(case):
    x, trees, branches, targets = case.input(case.batch(1, 9, 100), 6), case.pick(1, 5, 30), 7, case.pick(1, 3)
    random, nodes = case.generator(), np.arange(2 * branches + 1)
    features, thresholds = (
        random.integers(0, 6, (trees, branches)),
        np.float32(random.integers(-2, 3, (trees, branches)) / 2),
    )
    leaves = case.constants.pop(case.weight(trees, branches + 1, targets, is_finite=True).name)
    voter, leaf, target = np.indices(leaves.shape)
    lists = {
        "nodes_treeids": np.arange(trees).repeat(len(nodes)),
        "nodes_nodeids": np.tile(nodes, trees),
        "nodes_featureids": np.pad(features, [(0, 0), (0, branches + 1)]),
        "nodes_values": np.pad(thresholds, [(0, 0), (0, branches + 1)]),
        "nodes_modes": np.tile(np.where(nodes < branches, "BRANCH_LEQ", "LEAF"), trees),
        "nodes_truenodeids": np.tile((2 * nodes + 1) * (nodes < branches), trees),
        "nodes_falsenodeids": np.tile((2 * nodes + 2) * (nodes < branches), trees),
        "target_treeids": voter,
        "target_nodeids": leaf + branches,
        "target_ids": target,
        "target_weights": leaves,
    }
    attributes = {name: array.ravel().tolist() for name, array in lists.items()}
    y = case.node("TreeEnsembleRegressor", [x], domain="ai.onnx.ml", n_targets=targets, **attributes)
    judge = partial(oracle.forest, features=features, thresholds=thresholds, leaves=leaves)
    return case.judged("TreeEnsembleRegressor", [x], [y], [(x.shape[0], targets)], judge)[0]


def elementwise(case):
    x = case.input(case.batch(1, 3, 40), case.pick(1, 7, 64), case.size(1, 5, 33))
    return chain(case, transposed(case, x, [0, 2, 1]) if case.chance(0.3) else case.add("Neg", [x]))


def indices(case):
    """Adds its position along a free axis to each element, and also lists the elements that are not zero."""
    x, case.rows_are_independent = case.input(case.batch(1, 3), Free(case.size(5, 70, 130))), False
    listed = case.add("NonZero", [x], (2, Free(0)), lambda x: np.array(np.nonzero(x)))
    case.outputs.append(listed.name)
    length = case.node("Squeeze", [case.node("Shape", [x], start=1)])
    places = case.node("Range", [case.given(np.int64(0)), length, case.given(np.int64(1))])
    y = case.node("Add", [x, case.node("CastLike", [places, x])])
    return case.judged("Range", [x], [y], [x.shape], lambda x: x + np.arange(x.shape[1], dtype=np.float32))[0]


PRODUCERS = (
    *(product, one_column_product, deep_product, shallow_product, batched_product, product_with_bfloat16_weights),
    *(rounded_product, paired_product, four_bit_product, integer_product, integer_convolution),
    *(direct_convolution, grouped_convolution, depthwise_convolution, transposed_convolution),
    *(winograd_in_twos, winograd_in_fours, winograd_along_lines, integer_winograd),
    *(message_passing, ranking),
    *(encoders, predictors),
    *(pool, reduction, softmax, normalization, spelled_normalization),
    *(spelled_attention, attention, group_query_attention, linear_attention, recurrent, mixture, four_bit_mixture),
    *(spectrum, contraction, rare_kernels, packed_convolution),
    *(resize, forest, elementwise, indices, quantized_operators, four_bit_embedding, rotation),
    *(warp, regions, filtered_image, grouped_transposition, fed_scales, fed_product),
)


_SHORTCUTS = (paired_product, winograd_in_twos, winograd_in_fours, winograd_along_lines)
_KINDS_A_SEED = 6
SEEDS_IN_A_CYCLE = len(PRODUCERS) * -(-len(data.KINDS) // _KINDS_A_SEED)


def _has_plain_weights(seed):
    return seed // len(PRODUCERS) % 2 == 0


def input_kinds_of(seed):
    """In each cycle of seeds, every producer meets every kind of input. A shortcut meets them all whenever it is on."""
    turn, index = divmod(seed, len(PRODUCERS))
    if PRODUCERS[index] in _SHORTCUTS and _has_plain_weights(seed):
        return [None, *data.KINDS]
    order = np.random.default_rng(index).permutation(data.KINDS)
    return [None, *order.take(np.arange(_KINDS_A_SEED) + turn * _KINDS_A_SEED, mode="wrap")]


def case_of(seed, variant=0, input_kind=None):
    """Consecutive seeds take the producers in turn. Every other turn has plain weights, which admit the shortcuts."""
    turn, index = divmod(seed, len(PRODUCERS))
    case, producer = Case(seed, variant, input_kind, _has_plain_weights(seed)), PRODUCERS[index]
    case.path, case.turn = producer.__name__, turn
    case.config[SPINNING_KEY] = "0"  # The tests have fewer cores than threads.
    if (turn + index) % 3 == 0:
        case.config[DETERMINISTIC_KEY] = "1"
    with np.errstate(all="ignore"):
        y = chain(case, producer(case))
        if case.chance(0.35):
            y = moved(case, y)
            y = chain(case, y) if case.chance(0.3) else y
    case.outputs.append(y.name)
    return case
