"""Producers for the operators that sample, pool and resize images. Their coordinates are exact in float32."""

from itertools import product

import numpy as np

from support.numerics import oracle
from support.numerics.case import Free
from support.numerics.chains import laid_out
from support.numerics.estimates import Estimate, sum_of_products, total


def _grid(theta, size):
    rows, columns = ((2 * np.arange(count) + 1) / count - 1 for count in size[2:])
    points = np.stack(np.broadcast_arrays(columns, rows[:, None], 1), -1)
    return Estimate(np.einsum("hwk,nak->nhwa", points, theta))


def _sampled(x, grid, *, padding_mode):
    sizes, pixels, weights = np.array(x.shape[:1:-1]), [], []
    places = ((grid + 1.0) * sizes - 1) / 2
    for corner in product((0, 1), (0, 1)):
        indices = np.floor(places).astype(int) + corner
        inside = indices.clip(0, sizes - 1)
        seen = np.moveaxis(x[np.arange(len(x))[:, None, None], :, inside[..., 1], inside[..., 0]], -1, 1)
        pixels.append(np.where((inside == indices).all(-1)[:, None] | (padding_mode == "border"), seen, 0))
        weights.append((1 - np.abs(indices - places)).prod(-1)[:, None])
    return total(np.stack(pixels), (0,), np.stack(weights))[0]


def warp(case):
    case.rows_are_independent, channels, size = False, case.pick(3, 12, 40), (4, case.pick(2, 16))
    theta = case.given(np.float32(case.generator().integers(-5, 6, (2, 2, 3)) / 4), is_fed=True)
    grid = case.add("AffineGrid", [theta, case.given(np.int64([2, channels, *size]))], (2, *size, 2), _grid)
    x = laid_out(case, 2, channels, case.size(3, 8), case.size(5, 1, 9))
    return case.add("GridSample", [x, grid], (2, channels, *size), _sampled, padding_mode=case.pick("zeros", "border"))


def _bin_weights(starts, ends, size):
    """Gives [regions, 2 bins, size] for two samples a bin, and which pixels lie next to a sample."""
    places = starts[:, None, None] + (ends - starts)[:, None, None] * (np.arange(4).reshape(2, 2) + 0.5) / 4 - 0.5
    distances = np.abs(places.clip(0, size - 1)[..., None] - np.arange(size))
    is_inside = (places >= -1) & (places <= size)
    return (np.maximum(1 - distances, 0) * is_inside[..., None]).mean(2), (distances <= 1).any(2)


def _aligned(x, boxes, images, **_):
    """A pixel of no weight may be skipped or multiplied."""
    (rows, near_rows), (columns, near_columns) = (_bin_weights(*boxes.T[at::2], x.shape[3 - at]) for at in (1, 0))

    def combine(pixels, weights):
        return np.einsum("rchw,ryxhw->rcyx", pixels, weights)

    is_wild, outer = ~np.isfinite(x[images]), "ryh,rxw->ryxhw"
    sums = sum_of_products(combine, np.where(is_wild, 0, x[images]), np.einsum(outer, rows, columns))
    return sums.open_where(combine(is_wild, np.einsum(outer, near_rows, near_columns)))


def _suppressed(boxes, scores, most, threshold):
    lows, highs, kept = boxes[0, :, :2], boxes[0, :, 2:], []
    areas = (highs - lows).prod(1)
    for box in np.argsort(-scores[0, 0], kind="stable"):
        shared = (np.minimum(highs[box], highs[kept]) - np.maximum(lows[box], lows[kept])).clip(0).prod(1)
        if len(kept) < most and not (shared / (areas[box] + areas[kept] - shared) > threshold).any():
            kept.append(box)
    return np.array([[0, 0, box] for box in kept])


def regions(case):
    """Pools some boxes of an image, and also selects among them."""
    case.rows_are_independent, count, random = False, case.size(2, 9, 30), case.generator()
    corners = random.integers(-8, 20, (count, 2))
    boxes = np.float32(np.hstack([corners, corners + random.integers(0, 30, (count, 2))]) / 4)
    inputs = [case.given(boxes[None], (1, count, 4), is_fed=True), case.input(1, 1, count)]
    limits = case.given(np.int64([7])), case.given(np.float32([0.25]))
    case.outputs.append(case.add("NonMaxSuppression", [*inputs, *limits], (Free(0), 3), _suppressed).name)
    x = laid_out(case, 2, case.pick(3, 12, 40), case.size(4, 6), 7)
    inputs = (
        x,
        case.given(boxes, (count, 4), is_fed=True),
        case.given(random.integers(0, 2, count), [count], is_fed=True),
    )
    shape = (count, x.shape[1], 2, 2)
    return case.add("RoiAlign", inputs, shape, _aligned, output_height=2, output_width=2, sampling_ratio=2)


def _maxima_of_pairs(x, **_):
    pairs = x.reshape(-1, 2)
    places = 2 * np.arange(len(pairs)) + pairs.argmax(1)
    return tuple(y.reshape(*x.shape[:3], -1) for y in (x.flat[places], places))


def _unpooled(x, places, **_):
    y = np.zeros((*x.shape[:3], 2 * x.shape[3]), x.dtype)
    y.flat[places] = x
    return y


def filtered_image(case):
    """Convolves an image of few channels, keeps the larger of each two pixels, and takes local means."""
    case.rows_are_independent, channels, filters = False, case.pick(1, 3), case.pick(1, 2, 4)
    x = laid_out(case, case.batch(1, 2), channels, case.size(3, 6), case.size(3, 12, 25) * 2)
    shape, pairs = (x.shape[0], filters, *x.shape[2:]), {"kernel_shape": [1, 2], "strides": [1, 2]}
    window = {"pads": [1, 1, 1, 1], "strides": [1, 1]}
    weight = case.weight(filters, channels, 3, 3, scale=0.3)
    y = case.add("Conv", [x, weight], shape, oracle.conv, group=1, dilations=[1, 1], **window)
    located = case.add_several("MaxPool", [y], [(*shape[:3], shape[3] // 2)] * 2, _maxima_of_pairs, **pairs)
    y = case.add("MaxUnpool", located, shape, _unpooled, **pairs)
    return case.add("AveragePool", [y], shape, oracle.average_pool, count_include_pad=0, kernel_shape=[3, 3], **window)


def _transposed_by_groups(x, weight, *, group, **window):
    parts = [oracle.conv_transpose(*pair, **window) for pair in zip(np.split(x, group, 1), np.split(weight, group))]
    return Estimate(*(np.concatenate([getattr(part, name) for part in parts], 1) for name in ("value", "error")))


def grouped_transposition(case):
    (group, channels, filters), kernel = case.pick((9, 1, 1), (2, 5, 18)), case.pick((4, 4), (5,), (2, 3, 2))
    x = laid_out(case, case.batch(1, 2), group * channels, *(case.size(2, 3) for _ in kernel))
    weight = case.weight(group * channels, filters, *kernel, scale=0.3, is_fed=case.chance(0.3))
    shape = x.shape[0], group * filters, *(size * 2 + (k - 3) for size, k in zip(x.shape[2:], kernel))
    zeros = [0] * len(kernel)
    window = {"pads": [1] * len(kernel) + zeros, "strides": [2] * len(kernel), "output_padding": zeros}
    return case.add("ConvTranspose", [x, weight], shape, _transposed_by_groups, group=group, **window)


def fed_scales(case):
    """Resizes twice, by scales that differ from run to run."""
    y = case.input(case.batch(1, 2), case.pick(1, 3), case.size(4, 6), case.size(4, 10))
    for mode, choices in (("nearest", (2, 4)), ("linear", (1.5, 0.5, 3))):
        scales = [choices[(case.variant + case.pick(0, 1)) % len(choices)] for _ in range(2)]
        shape = *y.shape[:2], *(Free(size * scale) for size, scale in zip(map(int, y.shape[2:]), scales))
        settings = {"mode": mode, "coordinate_transformation_mode": "half_pixel", "nearest_mode": "floor"}
        inputs = [y, None, case.given(np.float32([1, 1, *scales]), is_fed=True)]
        y = case.add("Resize", inputs, shape, oracle.resize, **settings)
    return y
