"""Merges two pairs of QuantizeLinear and DequantizeLinear in a row into one, as ONNX Runtime does.

The one pair spans the range that both have in common. Its steps are new, so keeping both would give other results.
"""

from __future__ import annotations

import numpy as np

from pyort.graph.ir import Graph, Node, Value
from pyort.optimize.quantized.forms import Quantized, form_behind, quantized_by


def merge_double_pairs(graph: Graph) -> None:
    """Rewrites one graph, without those nested in it."""
    outputs = set(graph.outputs)
    for second in list(graph.nodes):
        outer = quantized_by(second)
        real = second.inputs[0] if outer else None
        inner = form_behind(real)
        if not outer or not real or not inner or not real.producer or not (first := inner.steps.producer):
            continue
        if any(len(x.readers) > 1 for x in (inner.steps, real)) or outputs & {inner.steps, real, outer.steps}:
            continue
        dequantizers = list(outer.steps.readers)
        ends = [form_behind(node.outputs[0]) if node.outputs else None for node in dequantizers]
        if _is_pair(quantized_by(first), inner) and all(_is_pair(outer, end) for end in ends):
            merged = _common_form(inner, outer)
            if merged and merged.is_plain:
                _merge(graph, [first, real.producer, second], dequantizers, merged)
    graph.sort()


def _is_pair(quantized: Quantized | None, dequantized: Quantized | None) -> bool:
    return bool(quantized and dequantized and dequantized.is_plain and quantized.has_grid_of(dequantized))


def _common_form(inner: Quantized, outer: Quantized) -> Quantized | None:
    """Gives the outer steps with the parameters for the common range."""
    dtype = outer.zero.dtype
    if inner.zero.dtype != dtype:
        return None
    if inner.has_grid_of(outer):
        return outer
    limits = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], np.float32)
    lows, highs = zip(*((limits - form.zero) * form.scale for form in (inner, outer)))
    scale = np.asarray((min(highs) - max(lows)) / np.float32(255))
    zero = float(limits[0] - max(lows) / scale) if scale > 0 else 0.0
    return outer._replace(scale=scale, zero=np.array(int(zero + np.copysign(0.5, zero)), dtype))


def _merge(graph: Graph, chain: list[Node], dequantizers: list[Node], form: Quantized) -> None:
    real: Value = chain[0].reads()[0]
    for node in (*chain, *dequantizers):
        graph.remove(node)
    graph.add(form.quantizer(real, chain[0].name))
    for node in dequantizers:
        graph.add(form.dequantizer(node.writes()[0], node.name))
