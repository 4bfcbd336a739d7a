"""Seeded operands for the operators of com.microsoft, and ways to run one of them."""

from functools import partial

import numpy as np

from support.models import assert_agrees_with_onnxruntime, run_node

agrees = partial(assert_agrees_with_onnxruntime, domain="com.microsoft")
run = partial(run_node, domain="com.microsoft")


class Draw:
    def __init__(self, seed=0):
        self.generator = np.random.default_rng(seed)

    def floats(self, *shape, dtype=np.float32):
        return self.generator.standard_normal(shape).astype(dtype)

    def scales(self, *shape):
        return self.generator.uniform(0.01, 0.05, shape).astype(np.float32)

    def integers(self, low, high, *shape, dtype=np.int32):
        return self.generator.integers(low, high, shape).astype(dtype)

    def octets(self, *shape, dtype=np.uint8):
        return self.integers(0, 256, *shape, dtype=dtype)

    def choice(self, *options):
        return options[self.generator.integers(len(options))]

    def maybe(self, value):
        return self.choice(value, None)
