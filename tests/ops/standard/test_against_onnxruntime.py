"""Operators with much geometry, over seeded random attributes. A case gives the operator, inputs and attributes."""

import numpy as np
import pytest

from support.models import assert_agrees_with_onnxruntime

SEEDS = 40
CASES = []


class Draw:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def integer(self, low, high, count=None):
        return np.asarray(self.random.integers(low, high + 1, count)).tolist()

    def one(self, *choices):
        return choices[self.random.integers(len(choices))]

    def floats(self, *shape):
        return self.random.standard_normal(shape, np.float32)

    def bytes(self, dtype, *shape):
        return self.random.integers(0, 256, shape).astype(dtype)

    def maybe(self, item):
        return self.one(item, None)


def case(make):
    CASES.append(make)
    return make


def window(draw, rank, *, dilate=True):
    """Attributes, and spatial sizes that hold the kernel."""
    kernel, dilations = draw.integer(1, 4, rank), draw.integer(1, 1 + dilate, rank)
    attributes = {"kernel_shape": kernel, "strides": draw.integer(1, 3, rank)}
    sizes = [(size - 1) * dilation + draw.integer(1, 6) for size, dilation in zip(kernel, dilations)]
    mode = draw.one("NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    if mode.startswith("SAME"):  # ONNX Runtime then ignores dilations, and pads by negative amounts for long strides
        return attributes | {"auto_pad": mode, "strides": list(map(min, attributes["strides"], kernel))}, sizes
    pads = [draw.integer(0, size - 1) for size in kernel * 2] if mode == "NOTSET" else None
    return attributes | {"auto_pad": mode, "pads": pads, "dilations": dilations if dilate else None}, sizes


def convolution_geometry(draw):
    attributes, sizes = window(draw, draw.integer(1, 3))
    group, channels, filters = draw.integer(1, 3, 3)
    x = (draw.one(0, 1, 1, 2, 2), group * channels, *sizes)
    return attributes | {"group": group}, x, (group * filters, channels, *attributes["kernel_shape"])


@case
def conv(draw):
    attributes, x, weight = convolution_geometry(draw)
    return "Conv", [draw.floats(*x), draw.floats(*weight), draw.maybe(draw.floats(weight[0]))], attributes


@case
def conv_integer(draw):
    attributes, x, weight = convolution_geometry(draw)
    return "ConvInteger", [draw.bytes("u1", *shape) for shape in (x, weight, (), ())], attributes


@case
def conv_transpose(draw):
    attributes, x, weight = convolution_geometry(draw)
    weight = (x[1], *weight[1:])
    if not attributes["auto_pad"].startswith("SAME"):
        attributes["output_padding"] = [draw.integer(0, stride - 1) for stride in attributes["strides"]]
        x = (*x[:2], *(size + 2 for size in x[2:]))
    if attributes["auto_pad"] == "NOTSET" and draw.one(0, 1):
        attributes["output_shape"] = [
            (n - 1) * stride + draw.integer(0, 1) for n, stride in zip(x[2:], attributes["strides"])
        ]
    bias = draw.maybe(draw.floats(weight[1] * attributes["group"]))
    return "ConvTranspose", [draw.floats(max(x[0], 1), *x[1:]), draw.floats(*weight), bias], attributes


@case
def pool(draw):
    attributes, sizes = window(draw, draw.integer(1, 3))
    name, own = draw.one(
        ("MaxPool", {}),
        ("MaxPool", {"outputs": 2, "storage_order": draw.one(0, 1)}),
        ("AveragePool", {"count_include_pad": draw.one(0, 1)}),
        ("LpPool", {"p": draw.integer(1, 3)}),
    )
    ceil_mode = draw.one(0, 1) if attributes["auto_pad"] == "NOTSET" else 0
    return name, [draw.floats(draw.one(0, 1, 2, 2), 2, *sizes)], attributes | own | {"ceil_mode": ceil_mode}


@case
def resize(draw):
    x, mode = draw.floats(2, 2, *draw.integer(2, 9, 2)), draw.one("nearest", "linear", "cubic")
    transform = draw.one(
        "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize"
    )
    attributes = {"mode": mode, "coordinate_transformation_mode": transform, "extrapolation_value": 7.0}
    if mode == "nearest":
        attributes["nearest_mode"] = draw.one("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    elif mode == "cubic":
        attributes |= {"cubic_coeff_a": draw.one(-0.5, -0.75), "exclude_outside": draw.one(0, 1)}
    roi = np.float32([0, 0, 0.13, -0.11, 1, 1, 0.92, 1.23]) if transform == "tf_crop_and_resize" else None
    if roi is not None or draw.one(0, 1):
        # ONNX Runtime doesn't crop an axis that keeps its size.
        sizes = [draw.one(*(n for n in range(1, 15) if n != size or roi is None)) for size in x.shape[2:]]
        return "Resize", [x, roi, None, np.int64([2, 2, *sizes])], attributes
    attributes["antialias"] = draw.one(0, 1) if mode != "nearest" and transform == "half_pixel" else 0
    return "Resize", [x, roi, np.float32([1, 1, draw.one(0.5, 0.75, 2, 3), draw.one(0.6, 1, 1.5, 2.3)])], attributes


@case
def early_resize(draw):
    x, mode = draw.floats(1, 2, *draw.integer(2, 9, 2)), draw.one("nearest", "linear")
    opset = draw.one(7, 9, 10)
    scales = np.float32([1, 1, draw.one(1, 2, 2.5), draw.one(1.5, 3, 0.6 if opset == 10 else 2)])
    if opset == 7:
        return "Upsample", [x], {"mode": mode, "scales": scales.tolist(), "opset": 7}
    return "Resize" if opset == 10 else "Upsample", [x, scales], {"mode": mode, "opset": opset}


@case
def pad(draw):
    shape, mode = draw.integer(4, 6, draw.integer(1, 4)), draw.one("constant", "edge", "reflect", "wrap")
    axes = draw.maybe(draw.random.permutation(len(shape))[: draw.integer(1, len(shape))] - draw.one(0, len(shape)))
    pads = draw.integer(
        -1 if mode != "wrap" else 0, 2 if mode == "reflect" else 4, 2 * len(shape if axes is None else axes)
    )
    return "Pad", [draw.floats(*shape), np.int64(pads), draw.maybe(draw.floats()), axes], {"mode": mode}


@case
def recurrent(draw):
    name, gates, functions = draw.one(("RNN", 1, 1), ("GRU", 3, 2), ("LSTM", 4, 3))
    direction = draw.one("forward", "reverse", "bidirectional")
    sides, (steps, batch, width, hidden) = 1 + (direction == "bidirectional"), draw.integer(1, 5, 4)
    inputs = [draw.floats(steps, batch, width), *(draw.floats(sides, gates * hidden, n) / 2 for n in (width, hidden))]
    optional = [draw.floats(sides, 2 * gates * hidden), np.int32(draw.integer(0, steps, batch))]
    optional += [draw.floats(sides, batch, hidden)]
    attributes = {"direction": direction, "hidden_size": hidden, "clip": draw.maybe(0.8), "outputs": 2}
    if name == "LSTM":
        optional += [draw.floats(sides, batch, hidden), draw.floats(sides, 3 * hidden)]
        attributes |= {"input_forget": draw.one(0, 1), "outputs": 3}
    elif name == "GRU":
        attributes["linear_before_reset"] = draw.one(0, 1)
    if draw.one(0, 1):
        names = [draw.one("Sigmoid", "Tanh", "Softsign", "Relu") for _ in range(functions * sides)]
        attributes["activations"] = names
    return name, inputs + list(map(draw.maybe, optional)), attributes


@case
def slicing(draw):
    x = draw.floats(*draw.integer(0, 5, 3))
    axes = draw.random.permutation(3)[: draw.integer(1, 3)] - draw.one(0, 3)
    starts, ends = ([draw.one(*range(-6, 7), 2**63 - 1, -(2**63)) for _ in axes] for _ in range(2))
    steps = [draw.one(1, 1, 2, -1, -3) for _ in axes]
    return "Slice", [x, np.int64(starts), np.int64(ends), axes, np.int64(steps)], {}


@case
def reduction(draw):
    name = "Reduce" + draw.one("Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSumExp")
    axes = draw.random.permutation(4)[: draw.integer(0, 4)] - draw.one(0, 4)
    attributes = {"keepdims": draw.one(0, 1), "noop_with_empty_axes": draw.one(0, 1)}
    return name, [draw.floats(*draw.integer(1, 4, 4)), draw.maybe(axes)], attributes


@case
def einsum(draw):
    sizes = dict(zip("abcd", draw.integer(1, 4, 4)))
    terms = ["".join(draw.random.permutation(list(sizes))[: draw.integer(1, 3)]) for _ in range(draw.integer(1, 3))]
    kept = "".join(letter for letter in draw.random.permutation(sorted(set("".join(terms)))) if draw.one(0, 1))
    equation = ",".join("..." + term for term in terms) + draw.one("", f"->{kept}...")
    return "Einsum", [draw.floats(2, *(sizes[letter] for letter in term)) for term in terms], {"equation": equation}


@case
def grid_sample(draw):
    mode = draw.one("nearest", "linear", "cubic")
    rank = 2 if mode == "cubic" else draw.one(2, 3)
    attributes = {"mode": mode, "padding_mode": draw.one("zeros", "border", "reflection")}
    inputs = [draw.floats(2, 2, *draw.integer(2, 5, rank)), draw.floats(2, *draw.integer(1, 4, rank), rank)]
    return "GridSample", inputs, attributes | {"align_corners": draw.one(0, 1)}


@case
def roi_align(draw):
    corners = np.sort(draw.floats(draw.integer(0, 3), 2, 2) * 5 + 6, 1).reshape(-1, 4)
    attributes = {"output_height": draw.integer(1, 3), "output_width": draw.integer(1, 3)}
    attributes |= {"sampling_ratio": draw.integer(0, 2), "spatial_scale": draw.one(0.5, 1.0)}
    attributes["coordinate_transformation_mode"] = draw.one("half_pixel", "output_half_pixel")
    return "RoiAlign", [draw.floats(2, 2, 7, 9), corners, np.int64(draw.integer(0, 1, len(corners)))], attributes


@case
def non_max_suppression(draw):
    count, limits = draw.integer(0, 30), [np.int64([draw.integer(0, 9)]), np.float32([0.2]), draw.maybe(draw.floats(1))]
    inputs = [np.abs(draw.floats(2, count, 4)), draw.floats(2, 2, count), *limits]
    return "NonMaxSuppression", inputs, {"center_point_box": draw.one(0, 1)}


@case
def top_k(draw):
    x, axis = np.round(draw.floats(*draw.integer(1, 9, 3))) + 0, draw.integer(-3, 2)  # many ties
    k = np.int64([draw.integer(0, x.shape[axis])])
    return "TopK", [x, k], {"axis": axis, "largest": draw.one(0, 1), "outputs": 2}


@pytest.mark.parametrize("make", CASES, ids=lambda make: make.__name__)
def test_random_attributes(make):
    for seed in range(SEEDS):
        op_type, inputs, attributes = make(Draw(seed))
        try:
            assert_agrees_with_onnxruntime(op_type, *inputs, atol=2e-5, **attributes)
        except Exception as error:
            error.add_note(f"seed {seed}: {op_type} on {[np.shape(x) for x in inputs]} with {attributes}")
            raise
