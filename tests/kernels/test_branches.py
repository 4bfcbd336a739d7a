"""The operators on several residual streams, and on memories of n-grams."""

from functools import partial

import numpy as np
import pytest

from support.engine import assert_native_node, normal, whole

assert_native = partial(assert_native_node, domain="com.microsoft")


def test_streams_with_their_own_axis_or_side_by_side():
    streams, flat = normal(2, 3, 4, 10), normal(2, 3, 40)
    for scale in (None, normal(10), normal(40), normal(4, 10)):
        assert_native("BranchwiseRMSNorm", streams, scale)
        assert_native("BranchwiseRMSNorm", flat, scale, num_branches=4)
    for gates in (normal(2, 3, 4), flat):
        assert_native("HyperConnectionPreMix", streams, gates, reduction_scale=0.3)
        assert_native("HyperConnectionPreMix", flat, gates, num_branches=4)


def test_engram_gate():
    inputs = normal(2, 3, 4, 10), normal(2, 3, 4, 10) + 1, normal(2, 3, 10), normal(4, 10), normal(4, 10) + 1
    assert_native("EngramGate", *inputs)
    assert_native("EngramGate", *inputs, normal(4, 10), outputs=2)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("length", [1, 9])
def test_hashes_of_ngrams(dtype, length):
    inputs = whole(dtype, 2, length, within=(0, 999)), whole(dtype, 3), whole(dtype, 4, within=(5, 9999))
    settings = {"max_ngram_size": 3, "n_head_per_ngram": 2, "pad_id": 7, "constant": [1, 2], "outputs": 2}
    assert_native("NGramHashMapping", *inputs, **settings)
    assert_native("NGramHashMapping", *inputs, whole(dtype, 2, 2), whole(dtype, 4, within=(0, 99)), **settings)
