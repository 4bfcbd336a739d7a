"""The operators between strings and the integers that stand for them, which `optimize/coded_strings.py` makes.

A string's code is its position among the `words` of a graph. Any other string has a negative code.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from pyort.graph.ir import INTERNAL_DOMAIN
from pyort.kernels.objects import objects
from pyort.memory.element_types import FLOAT32, INT64, STRING
from pyort.ops.operands import Array
from pyort.ops.registry import op
from pyort.ops.rules import fixed_type, same_shape

# The nth string of a graph's inputs has this code less n if it is unknown. Other unknown strings have greater codes.
FIRST_UNKNOWN_INPUT = -(1 << 62)


class Dictionary:
    """The strings that a graph's nodes and constants hold."""

    words: Array

    @cached_property
    def table(self) -> bytes:
        return objects.text_table(self.words)


@op(
    "EncodeStrings",
    domain=INTERNAL_DOMAIN,
    dtype=fixed_type(INT64),
    shape=lambda *texts, **_: [x.shape for x in texts],
    on_objects=True,
)
def encode_strings(*texts: Array, dictionary: Dictionary, first_unknown: int) -> tuple[Array, ...]:
    return objects.encode_texts(dictionary.table, first_unknown, *texts)


@op("DecodeStrings", domain=INTERNAL_DOMAIN, dtype=fixed_type(STRING), shape=same_shape, on_objects=True)
def decode_strings(codes: Array, *, dictionary: Dictionary) -> Array:
    return dictionary.words.take(codes) if codes.ndim else np.array(dictionary.words[codes], STRING)


@op("TokenCodes", domain=INTERNAL_DOMAIN, dtype=fixed_type(INT64), on_objects=True)
def token_codes(x: Array, *, tokenization: Any, dictionary: Dictionary) -> Array:
    """A Tokenizer that gives codes, and makes no string for a token."""
    return tokenization.split(x, dictionary.table)


@op(
    "OneHotCodes",
    domain=INTERNAL_DOMAIN,
    dtype=fixed_type(FLOAT32),
    shape=lambda codes, *_, categories, **__: (*codes.shape, categories.keys.size),
)
def one_hot_codes(codes: Array, *inputs: Array, categories: Any, dictionary: Dictionary) -> Array:
    """A OneHotEncoder of codes. It has the graph's encoded `inputs` only to quote a string that it doesn't know."""

    def quoted(index: int) -> str:
        code = codes.item(index)
        if code <= FIRST_UNKNOWN_INPUT:
            return repr(np.concatenate([x.reshape(-1) for x in inputs])[FIRST_UNKNOWN_INPUT - code])
        return repr(dictionary.words[code]) if code >= 0 else f"in element {index}"

    return categories.rows_for(codes, quoted)
