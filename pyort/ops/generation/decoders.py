"""Feeds a search's subgraphs step by step, and keeps their caches of keys and values.

A prompt is read once for each entry of the batch. Only then are the caches spread over that entry's beams.
"""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np

from pyort.base.errors import InvalidArgument, InvalidGraph
from pyort.graph.ir import Value
from pyort.graph.types import TensorType
from pyort.memory.element_types import INT32
from pyort.ops.operands import Array, Body

# A subgraph whose caches have a fixed size ends with these inputs, or with the first of them.
_FIXED_CACHE_INPUTS = ("past_sequence_length", "beam_width", "cache_indirection")


class Decoder(Protocol):
    """Gives the logits of the next token, with one row for each sequence."""

    prompt: Array  # Every sequence starts with its entry's row.
    pool: Any

    def start(self) -> Array: ...

    def step(self, sequences: Array, origins: Array | None) -> Array:
        """`origins` names the earlier row that each sequence continues. With None, each continues its own."""


def _empty_cache(port: Value, rank: int, rows: int) -> Array:
    """Makes a cache of no positions. Its last four axes are rows, heads, positions and channels."""
    declared = port.declared
    shape = declared.shape or () if isinstance(declared, TensorType) else ()
    if len(shape) != rank or not (isinstance(shape[-3], int) and isinstance(shape[-1], int)):
        raise InvalidGraph(
            f"the subgraph's input {port.name!r} must have rank {rank}, fixed heads and a fixed head size"
        )
    return np.zeros((*(2,) * (rank - 4), rows, shape[-3], 0, shape[-1]), getattr(declared, "dtype", None))


class _Stepper:
    """What both kinds of model share: the caches of self-attention, and the way to call a decoder with them."""

    def __init__(self, decoder: Body, max_length: int) -> None:
        self._decoder, self._max_length, self.pool = decoder, max_length, decoder.pool
        self._names = [port.name for port in decoder.graph.inputs if port.name not in _FIXED_CACHE_INPUTS]
        self._is_fixed = len(self._names) < len(decoder.graph.inputs)
        self._caches: list[Array] = []
        self._cached = 0  # The caches hold this many positions.

    def _follow(self, origins: Array) -> None:
        self._caches = [cache.take(origins, -4) for cache in self._caches]

    def _call(self, body: Body, leading: list[Array], trailing: list[Array]) -> Array:
        """Runs a decoder on its leading inputs, the caches and its trailing inputs, and keeps the new caches."""
        rows, added = leading[0].shape
        if self._is_fixed:
            self._caches = [self._at_full_size(cache) for cache in self._caches]
            # The caches themselves follow the beams, so each row is a search of one beam as far as they know.
            extras = np.array([self._cached], INT32), np.ones(1, INT32), np.zeros((rows, 1, self._max_length), INT32)
            trailing = [*trailing, *extras[: len(body.graph.inputs) - len(self._names)]]
        logits, *presents = body(*leading, *self._caches, *trailing)
        if len(presents) < len(self._caches):
            raise InvalidGraph(f"expected logits and {len(self._caches)} caches from the decoder, got {len(presents)}")
        self._caches, self._cached = presents[: len(self._caches)], self._cached + added
        return _last_logits(logits, rows)

    def _at_full_size(self, cache: Array) -> Array:
        missing = self._max_length - cache.shape[-2]
        return np.pad(cache, [(0, 0)] * (cache.ndim - 2) + [(0, missing), (0, 0)]) if missing > 0 else cache


def _last_logits(logits: Array, rows: int) -> Array:
    if logits.ndim != 3 or len(logits) != rows or not logits.size:
        raise InvalidArgument(f"expected logits of the shape [{rows}, length, vocabulary], got {list(logits.shape)}")
    return logits[:, -1]


class GptDecoder(_Stepper):
    """Its subgraphs take tokens, positions, a mask, and for each layer one cache with both keys and values."""

    def __init__(
        self, decoder: Body, first_decoder: Body | None, prompt: Array, mask: Array | None, pad: int, max_length: int
    ) -> None:
        super().__init__(decoder, max_length)
        if len(self._names) < 4:
            raise InvalidGraph(f"expected tokens, positions, a mask and caches as the decoder's inputs: {self._names}")
        self.prompt, self._first_decoder = prompt, first_decoder or decoder
        self._is_token = (prompt != pad).astype(INT32)
        self._mask = self._is_token if mask is None else mask
        self._ones = np.ones((len(prompt), 1), INT32)

    def start(self) -> Array:
        ports = self._decoder.graph.inputs[3 : len(self._names)]
        self._caches = [_empty_cache(port, 5, len(self.prompt)) for port in ports]
        positions = self._is_token.cumsum(1, INT32) - self._ones
        self._positions = positions[:, -1:]
        return self._call(self._first_decoder, [self.prompt, positions * self._is_token, self._mask], [])

    def step(self, sequences: Array, origins: Array | None) -> Array:
        if origins is not None:
            self._follow(origins)
            if len(origins) > len(self._mask):
                self._positions, self._mask, self._ones = (
                    x.take(origins, 0) for x in (self._positions, self._mask, self._ones)
                )
        self._positions = self._positions + self._ones
        self._mask = np.concatenate((self._mask, self._ones), 1)
        return self._call(self._decoder, [sequences[:, -1:].copy(), self._positions, self._mask], [])


class CrossDecoder(_Stepper):
    """The decoder of T5 or Whisper, which also attends to what an encoder has made of the source.

    It takes tokens, some of the encoder's inputs and outputs by name, its own caches, and the caches of the source.
    The encoder gives only the latter, or else takes the prompt too, and gives logits, its states and all the caches.
    """

    def __init__(
        self, encoder: Body, decoder: Body, source: Array, mask: Array | None, prompt: Array, max_length: int
    ) -> None:
        super().__init__(decoder, max_length)
        self.prompt, self._encoder = prompt, encoder
        self._context = {"encoder_input_ids": source} | ({} if mask is None else {"encoder_attention_mask": mask})
        self._source_caches: list[Array] = []
        declared = decoder.graph.inputs[0].declared if decoder.graph.inputs else None
        self._takes_one_token = (getattr(declared, "shape", None) or (0,))[-1] == 1

    def start(self) -> Array:
        inputs = list(self._context.values())
        if len(self._encoder.graph.inputs) == len(inputs):
            self._source_caches = self._encoder(*inputs)
            ports = self._decoder.graph.inputs[: len(self._names)][::-1][: len(self._source_caches) * 2]
            self._caches = [_empty_cache(port, 4, len(self.prompt)) for port in ports[::-1][: len(ports) // 2]]
            return self._decode(self.prompt)
        results = self._encoder(*inputs, self.prompt)
        if len(results) < 6 or len(results) % 4 != 2:
            raise InvalidGraph(f"expected logits, states and four caches a layer from the encoder, got {len(results)}")
        logits, self._context["encoder_hidden_states"], *caches = results
        self._caches, self._source_caches = caches[: len(caches) // 2], caches[len(caches) // 2 :]
        self._cached = self.prompt.shape[1]
        return _last_logits(logits, len(self.prompt))

    def step(self, sequences: Array, origins: Array | None) -> Array:
        if origins is not None:
            self._follow(origins)
        if origins is not None and len(origins) > len(self._context["encoder_input_ids"]):
            # All the beams of an entry have the same source, so this is done once.
            self._context = {name: array[origins] for name, array in self._context.items()}
            self._source_caches = [cache[origins] for cache in self._source_caches]
        logits = self._decode(sequences[:, -1:] if self._takes_one_token else sequences)
        self._cached = sequences.shape[1]
        return logits

    def _decode(self, tokens: Array) -> Array:
        context = [self._context[name] for name in self._names[1:] if name in self._context]
        return self._call(self._decoder, [tokens.copy(), *context], self._source_caches)
