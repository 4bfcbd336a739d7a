"""Resizing, sampling, detection and pools."""

import numpy as np

from benchmarks.operators.cases import (
    Size,
    Tensor,
    between,
    by_size,
    each,
    fed,
    floats,
    integers,
    node,
    octets,
    weights,
)


def boxes(extent: float, *shape: Size) -> Tensor:
    """Two corners for each box, within a square of this extent."""

    def draw(random: np.random.Generator, shape: list[int]) -> np.ndarray:
        corners = random.uniform(0, 0.7 * extent, (*shape[:-1], 2))
        return np.concatenate([corners, corners + random.uniform(0.05, 0.3, corners.shape) * extent], -1)

    return Tensor(draw, (*shape, 4), "float32")


SIDE, REGIONS = (4, 56), (2, 100)
MAP, PHOTO = floats(1, 64, SIDE, SIDE), floats(1, 3, (24, 480), (32, 640))
SOUND, VIDEO = floats(1, 64, (16, 4000)), floats(1, 16, (2, 8), (4, 28), (4, 28))
FEATURES, GRID = floats(1, 64, 50, 50), between(-1.1, 1.1, 1, SIDE, SIDE, 2)
TWICE, THUMBNAIL = [1.0, 1.0, 2.0, 2.0], by_size([1, 3, 8, 8], [1, 3, 224, 224])
FIRST_IMAGE = integers(0, 1, REGIONS)
HALVING, SAME = {"kernel_shape": [2, 2], "strides": [2, 2]}, {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1]}

CASES = [
    node("Resize", MAP, None, TWICE, mode="nearest", coordinate_transformation_mode="asymmetric", nearest_mode="floor"),
    *(node("Resize", MAP, None, TWICE, mode=mode) for mode in ("linear", "cubic")),
    node("Resize", MAP, None, fed(TWICE), mode="linear", coordinate_transformation_mode="align_corners"),
    *(node("Resize", PHOTO, None, None, THUMBNAIL, mode="linear", antialias=antialias) for antialias in (0, 1)),
    node("Resize", PHOTO, None, None, THUMBNAIL, mode="cubic", antialias=1),
    node("Resize", octets(1, (24, 480), (32, 640), 3), None, [1.0, 0.5, 0.5, 1.0], mode="linear", tolerance=1e-2),
    node("Resize", SOUND, None, [1.0, 1.0, 4.0], mode="nearest"),
    node("Resize", VIDEO, None, [1.0, 1.0, 2.0, 2.0, 2.0], mode="linear"),
    node("Upsample", MAP, TWICE, opset=9),
    node("GridSample", MAP, GRID),
    node("GridSample", MAP, GRID, mode="nearest", padding_mode="border", align_corners=1),
    node("GridSample", floats(1, 3, SIDE, SIDE), GRID, mode="cubic", padding_mode="reflection"),
    node("GridSample", VIDEO, between(-1, 1, 1, (2, 8), (4, 28), (4, 28), 3)),
    node("ms.GridSample", MAP, GRID),
    node("AffineGrid", floats(1, 2, 3), fed([1, 3, 8, 8], [1, 3, 256, 256])),
    node("RoiAlign", FEATURES, boxes(49, REGIONS), FIRST_IMAGE, output_height=7, output_width=7, sampling_ratio=2),
    node("RoiAlign", FEATURES, boxes(49, REGIONS), FIRST_IMAGE, output_height=14, output_width=14),
    node("MaxRoiPool", FEATURES, between([0, 0, 0, 25, 25], [0, 24, 24, 49, 49], REGIONS, 5), pooled_shape=[7, 7]),
    node("ms.CropAndResize", FEATURES, boxes(1, REGIONS), FIRST_IMAGE.of("int32"), np.int32([7, 7])),
    node("NonMaxSuppression", boxes(600, 1, (16, 3000)), between(0, 1, 1, 20, (16, 3000)), [100], [0.5], [0.6]),
    node("NonMaxSuppression", boxes(600, 1, (16, 1000)), between(0, 1, 1, 1, (16, 1000)), [1000], [0.7]),
    node(
        "DeformConv",
        MAP,
        weights(64, 64, 3, 3),
        floats(1, 18, SIDE, SIDE),
        None,
        between(0, 1, 1, 9, SIDE, SIDE),
        **SAME,
    ),
    *(node(name, MAP, **window) for name in ("MaxPool", "AveragePool") for window in (HALVING, SAME)),
    node("MaxPool", MAP, strides=[2, 2], **SAME),
    node("MaxPool", MAP, outputs=2, note="with indices", **HALVING),
    node("MaxPool", floats(1, 1, (8, 480), (8, 640)), **SAME),
    node("MaxPool", octets(1, 64, SIDE, SIDE), **HALVING),
    *each("MaxPool AveragePool", SOUND, kernel_shape=[3], strides=[2]),
    *each("MaxPool AveragePool", VIDEO, kernel_shape=[2, 2, 2], strides=[2, 2, 2]),
    node("LpPool", MAP, **HALVING),
    *(node(f"Global{name}Pool", MAP) for name in ("Average", "Max", "Lp")),
    node("GlobalAveragePool", floats(1, (64, 2048), 7, 7)),
    node("MaxUnpool", MAP, fed(*(np.arange(64 * n * n).reshape(1, 64, n, n) * 4 for n in SIDE)), **HALVING),
    node("Col2Im", floats(1, 144, (16, 3136)), by_size([4, 4], [56, 56]), [3, 3], pads=[1, 1, 1, 1]),
]
