"""Producers for the kernels of com.microsoft's operators that single families of models use."""

import numpy as np

from support.numerics.estimates import sum_of_products

MICROSOFT = "com.microsoft"


def packed_convolution(case):
    """Each tap's input comes from the token's own sequence, or from that sequence's state."""

    def convolved(x, weight, bounds, state, *, dilation):
        taps, parts = weight.shape[2], zip(state, np.split(x, bounds[1:-1]))
        rows = [np.concatenate([past.T, own]) for past, own in parts]
        windows = [np.lib.stride_tricks.sliding_window_view(own, (taps - 1) * dilation + 1, 0) for own in rows]
        samples = np.concatenate(windows)[..., ::dilation]
        return sum_of_products(lambda a, b: (a * b).sum(2), samples, weight[:, 0])

    case.rows_are_independent = False
    tokens, channels, taps, dilation = case.size(4, 21), case.pick(3, 19), case.pick(2, 4), case.pick(1, 2)
    x, bounds = case.input(tokens, channels), case.given(np.int32([0, 1, tokens]), is_fed=True)
    inputs = [x, case.weight(channels, 1, taps), bounds, None, case.input(2, channels, (taps - 1) * dilation)]
    y = case.add("VarlenCausalConvWithState", inputs, x.shape, convolved, domain=MICROSOFT, dilation=dilation)
    _rare_kernels(case)
    return y


def _rare_kernels(case):
    """Each gets inputs whose result is certain."""

    def expect(op_type, inputs, *results, **attributes):
        given = [None if x is None else case.given(x, is_fed=True) for x in inputs]
        shapes = [result.shape for result in results]
        outputs = case.add_several(op_type, given, shapes, lambda *_, **__: results, domain=MICROSOFT, **attributes)
        case.outputs += [output.name for output in outputs]

    floats, ints, longs = np.float32, np.int32, np.int64
    hashing = {"max_ngram_size": 2, "n_head_per_ngram": 1, "pad_id": 0}
    expect("NGramHashMapping", [longs([[1, 2]]), longs([3, 5]), longs([2])], longs([[[1], [1]]]), **hashing)
    expect("BifurcationDetector", [longs([4, 5, 6]), longs([5]), longs([0])], longs([5]), longs([2]))
    table, packing = np.float16([[1], [-2]]).view(np.uint8), {"K": 1, "packed_type": 1, "output_dtype": 1}
    expect("GatherPacked", [table, longs([1, 7])], floats([[-2], [1]]), **packing)
    expect("SparseToDenseMatMul", [floats([[0, 2]]), floats([[np.nan], [3]])], floats([[6]]))
    expect("MaxpoolWithMask", [floats([[[1, 2, 3]]]), ints([[[1, 1, 0]]])], floats([[[2, 2]]]), kernel_shape=[2])
    # The second query sees only its own key.
    row, cache = floats([[[1, 2]]]), np.ones((1, 1, 2, 2), floats)
    inputs = [0 * row, row, row, cache, cache, ints([[0, 1, 2]]), ints([[0, 1]]), ints([2]), ints([2])]
    present = floats([[[[1, 1], [1, 2]]]])
    expect("SparseAttention", inputs, row, present, present, num_heads=1, kv_num_heads=1, sparse_block_size=1)
    # Without weights, the cell stays empty.
    one = np.zeros((1, 1, 1), floats)
    inputs = [np.ones((2, 1, 1), floats), np.zeros((1, 4, 2), floats), np.zeros((1, 4, 1), floats), *[None] * 5]
    expect("AttnLSTM", [*inputs, one, one, one[0], one], np.zeros((2, 1, 1, 1), floats), hidden_size=1)
