"""Producers for Fourier transforms, Einsum, and the kernels that few models need."""

from functools import partial

import numpy as np

from support.numerics.chains import laid_out
from support.numerics.estimates import SUM_ERROR, Estimate, finite_size, sum_of_products
from support.ulps import LARGEST, SMALLEST

MICROSOFT = "com.microsoft"


def _bins(x, **_):
    """Rule 1, with each sample as a term of each bin. A sample that is not finite spoils its own signal."""
    bins, size = np.fft.rfft(x.astype(np.float64), axis=1), finite_size(x).sum(1, np.float64, keepdims=True)
    estimate = Estimate(np.concatenate([bins.real, bins.imag], -1), (SUM_ERROR * size + 2**12 * SMALLEST) * (size > 0))
    return estimate.open_where(~np.isfinite(x).all(1, keepdims=True) | (size > LARGEST / 8))


def spectrum(case):
    batch, length = case.batch(1, 3, 20), case.pick(8, 20, 42, 67)
    return case.add("DFT", [case.input(batch, length, 1)], (batch, length // 2 + 1, 2), _bins, onesided=1)


def contraction(case):
    def summed(a, b, *, equation):
        return sum_of_products(partial(np.einsum, equation), a, b)

    batch, rows, depth = case.batch(1, 2, 3), case.size(1, 5, 9), case.pick(3, 20)
    x = laid_out(case, batch, rows, 2, depth)
    if case.chance(0.5):
        return case.add("Einsum", [x, case.weight(7, depth, 2)], (batch, rows, 7), summed, equation="bihd,odh->bio")
    return case.add(
        "Einsum", [x, case.input(batch, 6, 2, depth)], (batch, 2, rows, 6), summed, equation="bihd,bjhd->bhij"
    )


def rare_kernels(case):
    """Each gets an input whose result is certain. The rest of the case goes on from another input."""

    def fed(values, dtype=np.float32):
        return case.given(np.array(values, dtype), is_fed=True)

    def expect(op_type, inputs, result, **options):
        case.outputs.append(case.add(op_type, inputs, result.shape, lambda *_, **__: result, **options).name)

    case.rows_are_independent = False
    x = case.input(case.size(2, 9), 5)
    expect("Det", [fed([[0, 2], [4, 1]])], np.array(-8, np.float32))
    expect("Multinomial", [fed([[-np.inf, 3, -np.inf]])], np.int32([[1, 1]]), sample_size=2)
    expect("DynamicTimeWarping", [fed([[0, 0, 9], [9, 9, 0]])], np.int32([[0, 0, 1], [0, 1, 2]]), domain=MICROSOFT)
    settings = [case.given(np.int64(number)) for number in (1, 8, 9)]
    expect("MelWeightMatrix", [*settings, fed(0), fed(4.8)], np.float32([[0], [1], [0.5], [0], [0]]))
    expect("NegativeLogLikelihoodLoss", [fed([[1, 2], [4, 8]]), fed([1, 0], np.int64)], np.array(-3, np.float32))
    expect("MatMul", [fed([[2**31 - 1, 3]], np.int32), fed([[2], [5]], np.int32)], np.int32([[13]]))
    return case.add("Relu", [x])
