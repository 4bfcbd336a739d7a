"""Arrays with the structure that real inputs and weights have, and that random normal numbers lack.

An array starts as normal numbers. Each of the `BASES` replaces those, and each of the `CHANGES` alters some.
"""

import numpy as np

# The moderate ratios lie near the thresholds of shortcuts, and the last ones overflow or underflow in a product.
_RATIOS = (10, 30, 100, 300, 1000, 1e4, 1e6, 1e9)
_HUGE = (*_RATIOS, 1.7e9, 1e20, 3e38)


def _along_an_axis(random, x):
    """A shape that broadcasts to the array's, and varies along one of its axes."""
    axis = random.choice([axis for axis, size in enumerate(x.shape) if size > 1] or [0])
    return [size if own == axis else 1 for own, size in enumerate(x.shape)]


def _a_stretch(random, x):
    """Is true for a run of indices along one axis."""
    shape = _along_an_axis(random, x)
    start, end = sorted(random.choice(max(shape) + 1, 2, replace=False))
    return (start <= np.arange(max(shape))).reshape(shape) & (np.arange(max(shape)) < end).reshape(shape)


def _with_one(random, x, value):
    x.flat[random.integers(x.size)] = value
    return x


def zeros(random, x):
    return np.zeros_like(x)


def ones(random, x):
    return np.ones_like(x)


def mask(random, x):
    return holes(random, np.ones_like(x))


def one_hot(random, x):
    return 1.0 * (x == x.max(random.choice([-1, min(1, x.ndim - 1)]), keepdims=True))


def impulses(random, x):
    return _with_one(random, x * (random.random(x.shape) < 0.003), 1)


def whole(random, x):
    return np.round(x * random.choice([1, 4, 60])) + 0


def counts(random, x):
    return np.abs(whole(random, x))


def one_sign(random, x):
    return np.abs(x) * random.choice([1, 1, -1])


def rectified(random, x):
    return np.maximum(x - random.choice([0, 0, 1, 2]), 0)


def exact_in_bfloat16(random, x):
    return (np.asarray(x, np.float32).view(np.uint32) & 0xFFFF0000).view(np.float32)


def holes(random, x):
    return np.where(_a_stretch(random, x) & _a_stretch(random, x), 0, x)


def huge_value(random, x):
    return _with_one(random, x, random.choice(_HUGE) * random.choice([1, -1]))


def huge_slice(random, x):
    chosen = _with_one(random, np.zeros(_along_an_axis(random, x), bool), True)
    return np.where(chosen, x * random.choice(_RATIOS), x)


def huge_position(random, x):
    """Every channel of one pixel, as a marker for missing data is."""
    place = tuple(slice(None) if axis == 1 else random.integers(size) for axis, size in enumerate(x.shape))
    x[place] = random.choice(_HUGE)
    return x


def not_finite(random, x):
    return _with_one(random, x, random.choice([np.nan, np.nan, np.inf, -np.inf]))


def loud_stretch(random, x):
    return np.where(_a_stretch(random, x), x * random.choice(_RATIOS), x)


def silent_stretch(random, x):
    return np.where(_a_stretch(random, x), x * random.choice([0, 1 / random.choice(_RATIOS)]), x)


def scales_along_an_axis(random, x):
    return x * random.choice(_RATIOS) ** random.uniform(-0.5, 0.5, _along_an_axis(random, x))


def scales_by_element(random, x):
    return x * random.choice(_RATIOS) ** random.uniform(-0.5, 0.5, x.shape)


def common_scale(random, x):
    return x * random.choice([1e-38, 1e-20, 1e-4, 30, 1e4, 1e18])


def common_offset(random, x):
    return x + random.choice([3, 100, 1e4, 1e6])


def pruned(random, x):
    return np.where(random.random(x.shape) < random.choice([0.02, 0.3, 0.5, 0.9]), 0, x)


def masked_taps(random, x):
    """The same places of the last axes are zero throughout, as in a causal or a cross-shaped filter."""
    return np.where(random.random(x.shape[2:] or x.shape[-1:]) < 0.4, 0, x)


BASES = (zeros, ones, mask, one_hot, impulses, whole, counts, one_sign, rectified, exact_in_bfloat16)
CHANGES = (
    *(holes, huge_value, huge_slice, huge_position, not_finite, loud_stretch, silent_stretch),
    *(scales_along_an_axis, scales_by_element, common_scale, common_offset, pruned, masked_taps),
)
KINDS = (*BASES, *CHANGES)


def array_of(kinds, shape, random, scale=1.0):
    """`scale` is that of the normal numbers. Whole numbers don't take it."""
    x = random.standard_normal(shape or (1,)) * (1 if {whole, counts, rectified} & set(kinds) else scale)
    for kind in kinds if x.size else ():
        x = kind(random, x)
    return np.asarray(x, np.float32).reshape(shape)
