"""Finds out how many channels make a block in a model with `com.microsoft.nchwc` nodes, and unpacks its weights.

The processor that saved the model chose 8 or 16, and the file doesn't say which. The sizes often rule one out. If they
don't, trained weights tell, since each channel has its own magnitude, which only the true layout keeps together.
"""

from __future__ import annotations

import platform
from collections.abc import Iterator
from math import sqrt
from typing import NamedTuple

import numpy as np

from pyort.base.errors import InvalidGraph
from pyort.base.logging import Logger
from pyort.graph.ir import Graph, Node, Value
from pyort.graph.types import TensorType
from pyort.kernels.binding import supported_instruction_sets
from pyort.memory.element_types import FLOAT32, Array

DOMAIN = "com.microsoft.nchwc"
BLOCK_SIZE_KEY = "pyort.nchwc_block_size"
BLOCK_SIZES = (8, 16)
_MOST_WEIGHTS_JUDGED, _MOST_LAYERS_JUDGED = 1 << 18, 12
_DECISIVE = 8.0  # It is in standard deviations of what weights without any structure would give.


class BlockedConv(NamedTuple):
    """A convolution's weights, whose shape is the ordinary one, and whose elements are in blocks."""

    weights: Array
    group: int

    @classmethod
    def of(cls, node: Node) -> BlockedConv:
        weights = node.inputs[1].constant if len(node.inputs) > 1 and node.inputs[1] else None
        group = node.attributes.get("group", 1)
        if weights is None or weights.ndim != 4 or weights.dtype != FLOAT32 or not isinstance(group, int):
            raise InvalidGraph(f"{node}: expected constant float weights of rank 4, and a number of groups")
        return cls(weights, group)

    def reads_blocks(self, block: int) -> bool:
        """A first layer, with fewer channels than a block, reads an ordinary image."""
        return self.weights.shape[1] >= block or self.group > 1

    def suits(self, block: int) -> bool:
        outputs, inputs = self.weights.shape[:2]
        return outputs % block == 0 and (inputs % block == 0 or inputs == 1 or not self.reads_blocks(block))

    def unpacked(self, block: int) -> Array:
        outputs, inputs, height, width = shape = self.weights.shape
        inner = block if inputs >= block else 1
        blocked = self.weights.reshape(outputs // block, inputs // inner, height, width, inner, block)
        return blocked.transpose(0, 5, 1, 4, 2, 3).reshape(shape)


def _declared_channels(value: Value | None, axis: int = 1) -> int | None:
    declared = value.declared if value else None
    size = declared.shape[axis] if isinstance(declared, TensorType) and len(declared.shape or ()) == 4 else None  # type: ignore[index]
    return size if isinstance(size, int) else None


def _is_blocked(value: Value | None) -> bool | None:
    """Tells what can be told of a value's layout from the node that makes it."""
    if value is None or value.producer is None:
        return False
    return value.producer.op_type != "ReorderOutput" if value.producer.domain == DOMAIN else None


def _suits(node: Node, block: int) -> bool:
    """Tells whether ONNX Runtime could have written the node for this size of block."""
    source = node.inputs[0] if node.inputs else None
    if node.op_type == "Conv":
        conv = BlockedConv.of(node)
        return conv.suits(block) and _is_blocked(source) in (None, conv.reads_blocks(block))
    if node.op_type == "ReorderInput":
        channels = _declared_channels(source, 3 if node.attributes.get("channels_last") else 1)
        readers = [reader for value in node.writes() for reader in value.readers if reader.inputs[0] is value]
        convs = [BlockedConv.of(reader) for reader in readers if (reader.domain, reader.op_type) == (DOMAIN, "Conv")]
        return channels is None or all(0 <= c.weights.shape[1] * c.group - channels < block for c in convs)
    if node.op_type == "ReorderOutput" and source and _is_blocked(source) and source.producer.op_type == "Conv":  # type: ignore[union-attr]
        channels = node.attributes.get("channels")
        return isinstance(channels, int) and len(BlockedConv.of(source.producer).weights) - channels < block  # type: ignore[arg-type]
    return True


def channel_reshape(node: Node) -> list[int]:
    """Gives the target of a Reshape that keeps the batch, the height and the width, or else an empty list.

    Before a broadcast, such a node makes the blocks a fifth axis, and afterwards another joins them again.
    """
    is_reshape = (node.domain, node.op_type, len(node.inputs)) == ("", "Reshape", 2)
    shape = node.inputs[1].constant if is_reshape and node.inputs[1] else None
    return shape.tolist() if shape is not None and shape.shape in ((4,), (5,)) and not shape[[0, 2, 3]].any() else []


def _misfit(weights: Array) -> float:
    """Gives minus the log-likelihood of the weights, if each channel and each tap has a magnitude of its own."""
    magnitudes = np.abs(weights.reshape(*weights.shape[:2], -1), dtype=np.float64) + 1e-30
    means = (magnitudes.mean(others) for others in ((1, 2), (0, 2), (0, 1)))
    return weights.size * sum(float(np.log(mean).mean()) for mean in means)


def _votes(convs: list[BlockedConv]) -> Iterator[int]:
    """Yields the block size for each layer whose weights clearly fit one better. Hand-made weights tell nothing."""
    for conv in [conv for conv in convs if conv.weights.size <= _MOST_WEIGHTS_JUDGED][:_MOST_LAYERS_JUDGED]:
        sample = conv.weights.reshape(-1)[:1024]
        if np.isfinite(conv.weights).all() and len(np.unique(sample)) > sample.size // 2:
            small, large = (_misfit(conv.unpacked(block)) for block in BLOCK_SIZES)
            if abs(small - large) > _DECISIVE * sqrt(sum(conv.weights.shape)):
                yield BLOCK_SIZES[large < small]


def local_block_size() -> int:
    """Gives the size that ONNX Runtime chooses on this processor."""
    return 8 if platform.machine() == "x86_64" and "avx512" not in supported_instruction_sets() else 16


def block_size_of(graph: Graph, setting: str | None, logger: Logger) -> int:
    """Gives the block size that the caller has set, or else the one that the model shows, or else this processor's."""
    nodes = [node for each in graph.with_subgraphs() for node in each.nodes]
    blocked = [node for node in nodes if node.domain == DOMAIN]
    convs = [BlockedConv.of(node) for node in blocked if node.op_type == "Conv"]
    possible = [size for size in BLOCK_SIZES if setting in (None, str(size)) and all(c.suits(size) for c in convs)]
    if not possible:
        asked = "" if setting is None else f", and {BLOCK_SIZE_KEY} is {setting!r}"
        raise InvalidGraph(f"the channels of the model's {DOMAIN} nodes must be in blocks of 8 or 16{asked}")
    split = {size for node in nodes for size in channel_reshape(node)[4:] if _is_blocked(node.inputs[0])}
    possible = [size for size in possible if size in split] or possible
    possible = [size for size in possible if all(_suits(node, size) for node in blocked)] or possible
    if len(possible) == 1:
        return possible[0]
    votes = list(_votes(convs))
    for size in possible:
        if votes.count(size) > 1 + 3 * (len(votes) - votes.count(size)):
            return size
    size = local_block_size()
    if convs:
        logger.warning(
            f"the model was optimized for one kind of processor, and doesn't show which. It is read with blocks of "
            f"{size} channels, as for this one; for another, set {BLOCK_SIZE_KEY} to 8 (AVX2) or 16 (AVX-512, Arm)"
        )
    return size
