"""Operators that change a tensor's shape or layout, or make one from a shape."""

import numpy as np

from benchmarks.operators.cases import by_size, fed, floats, integers, node, octets, truths

X, MAP = floats(1, (2, 256), 768), floats(1, 64, (4, 56), (4, 56))
HEADS, PICTURE = floats(1, (2, 256), 12, 64), floats(1, 3, (16, 320), (16, 320))
BOXES = floats((8, 20000), 4)
END = 2**62

CASES = [
    node("Identity", X),
    node("Reshape", X, [0, -1, 12, 64]),
    node("Reshape", X, fed([-1, 64]), note="fed shape"),
    node("Flatten", MAP),
    node("Squeeze", X, [0]),
    node("Unsqueeze", X, [1]),
    node("ms.ExpandDims", X, np.int32(1)),
    node("Shape", X),
    node("Size", X),
    node("Transpose", HEADS, perm=[0, 2, 1, 3]),
    node("Transpose", HEADS, perm=[0, 2, 3, 1]),
    node("Transpose", HEADS.of("float16"), perm=[0, 2, 3, 1]),
    node("Transpose", MAP, perm=[0, 2, 3, 1]),
    node("Transpose", PICTURE, perm=[0, 2, 3, 1]),
    node("Transpose", octets(1, (16, 640), (16, 640), 3), perm=[0, 3, 1, 2]),
    node("Transpose", floats((8, 512), (8, 512)).of("float64")),
    node("Concat", MAP, MAP, axis=1),
    node("Concat", X, X, axis=-1),
    node("Concat", *[floats((8, 20000), 1)] * 4, axis=1),
    node("Concat", integers(0, 9, 1, (4, 2048)), integers(0, 9, 1, 1), axis=1),
    node("Split", X, axis=-1, num_outputs=3, outputs=3),
    node("Split", BOXES, [1, 1, 1, 1], axis=1, outputs=4),
    node("Slice", HEADS, [0], [32], [3]),
    node("Slice", PICTURE, [0, 1], [END, END], [2, 3], [2, 2], note="steps of 2"),
    node("Slice", X, [-1], [-END], [2], [-1], note="reversed"),
    node("Slice", X, fed([1]), fed([2], [200]), [1], note="fed bounds"),
    node("DynamicSlice", X, fed([1]), fed([2], [200]), [1], opset=9),
    node("Crop", PICTURE, border=[2, 2, 2, 2], opset=9),
    node("Expand", floats(1, 4, 1, (2, 256), 64), [1, 4, 4, 1, 64]),
    node("Expand", truths(1, 1, 1, (8, 512)), fed([1, 1, 8, 8], [1, 1, 512, 512])),
    node("Expand", integers(0, 999, (8, 4000), 1), [1, 64]),
    node("DepthToSpace", MAP, blocksize=2, mode="CRD"),
    node("DepthToSpace", MAP, blocksize=4),
    node("SpaceToDepth", PICTURE, blocksize=2),
    node("CenterCropPad", PICTURE, by_size([12, 12], [224, 224]), axes=[2, 3]),
    node("ConstantOfShape", fed([4, 8], [512, 512]), value=np.float32([1])),
    node("EyeLike", floats((4, 512), (4, 512))),
    node("Range", 0, fed(8, 50000), 1),
    node("Range", 0.0, fed(8.0, 50000.0), 0.5),
    node("ms.Range", 0, fed(8, 50000)),
    node("ms.UnfoldTensor", floats(1, (800, 80000)), size=400, step=160),
]
