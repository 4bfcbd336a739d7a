"""Mixtures of experts. The tokens are sorted by expert, so that each layer is one call and the rest is elementwise."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from pyort.graph.facts import Fact
from pyort.kernels._native import ffi, lib
from pyort.memory.element_types import FLOAT32, INT64, UINT8, Array
from pyort.plan.ir.terms import Tensor, Term
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.fused import apply
from pyort.plan.lower.operators.activations import gelu, relu, swish
from pyort.plan.lower.operators.arithmetic import affine, clamp, multiply
from pyort.plan.lower.operators.copies import taken
from pyort.plan.lower.operators.language import INT8_ACCURACY, MICROSOFT, by_columns, zero_points_of
from pyort.plan.lower.operators.products import row_arguments
from pyort.plan.lower.operators.statistics import reduced, softmax_along
from pyort.plan.packing.layouts import Int4Panels, Layout, Panels, WholePanels
from pyort.plan.select.registry import Declined, lowering, require_float32

Layer = Callable[[Tensor, Tensor], Tensor]  # of the sorted rows, and of where each expert's start
_WIDEST_PANEL = 64
# The inputs of each layer, up, down and linear: its weights, scales, bias and zero points.
_QUANTIZED_LAYERS = ((2, 3, 4, 11), (5, 6, 7, 12), (8, 9, 10, 13))
_SHARES = 14


def _activated(plan: Builder, gate: Term, name: str) -> Term:
    if name in ("relu", "relu2"):
        positive = relu(plan, gate)
        return positive if name == "relu" else multiply(plan, positive, positive)
    if name in ("gelu", "geglu"):
        return gelu(plan, gate, approximate="tanh")
    if name not in ("silu", "identity"):
        raise Declined("its activation is unknown")
    return swish(plan, gate, alpha=1) if name == "silu" else gate


def _gated(plan: Builder, gate: Tensor, linear: Tensor | None, settings: dict[str, Any]) -> Term:
    name, fusion, width = settings["activation_type"], settings["swiglu_fusion"], gate.shape[1]
    if fusion not in (0, 1, 2):
        raise Declined("its fusion is unknown")
    if name in ("swiglu", "geglu") and not linear:
        if not fusion or width % 2:
            raise Declined("it has nothing to gate")
        starts, step = ((0, 1), 2) if fusion == 1 else ((0, width // 2), 1)
        gate, linear = [gate.sliced(1, start, width // 2, step) for start in starts]
    if not linear:
        return _activated(plan, gate, name)
    if linear.shape != gate.shape:
        raise Declined("its layers don't fit together")
    if name != "swiglu":
        return multiply(plan, _activated(plan, gate, name), linear)
    limit = math.inf if settings["swiglu_limit"] is None else settings["swiglu_limit"]
    limited, bent = partial(clamp, plan, highest=limit), partial(swish, plan, alpha=settings["activation_alpha"])
    opening = limited(bent(gate)) if settings["swiglu_limit_after_activation"] else bent(limited(gate))
    return multiply(plan, opening, affine(plan, clamp(plan, linear, -limit, limit), 1, settings["activation_beta"]))


def _mixed(
    plan: Builder, x: Term, logits: Term, shares: Term, normalizes: int, layers: list[Any], settings: dict[str, Any]
) -> Term:
    (tokens, experts), count, (up, down, linear) = logits.shape, settings["k"], layers
    starts, sources, places = (
        plan.allocate(INT64, shape) for shape in ((experts + 1,), (tokens * count,), (tokens, count))
    )
    chosen_shares = plan.allocate(FLOAT32, (tokens, count, 1))
    plan.call(
        "route",
        logits=plan.dense(logits),
        shares=plan.dense(shares),
        out_starts=starts,
        out_tokens=sources,
        out_places=places,
        out_shares=chosen_shares,
        scratch=plan.allocate(INT64, (tokens * count + experts,)),
        tokens=tokens,
        experts=experts,
        count=count,
        normalizes=normalizes,
    )
    rows = taken(plan, plan.reshape(plan.dense(x), (tokens, x.shape[-1])), sources, 0)
    results = down(plan.dense(_gated(plan, up(rows, starts), linear and linear(rows, starts), settings)), starts)
    if results.shape != rows.shape:
        raise Declined("its layers don't fit together")
    weighted = apply(plan, lib.OP_MUL, taken(plan, results, places, 0), chosen_shares)
    return plan.reshape(reduced(plan, weighted, [1], lib.OP_ADD), plan.shape)


def _call_layer(
    plan: Builder, kernel: str, rows: Tensor, starts: Tensor, weights: Term, bias: Term | None, **product: Any
) -> Tensor:
    experts, columns = weights.shape[0], product["columns"]
    require_float32(bias)
    if rows.shape[1] != product["depth"] or starts.size != experts + 1 or (bias and bias.shape != (experts, columns)):
        raise Declined("its layers don't fit together")
    out = plan.allocate(FLOAT32, (rows.shape[0], columns))
    product |= {"a": rows, "out": out, "result_stride": columns, "batch_invariant": plan.target.batch_invariant}
    product["epilogue"] = {"stages": [{"bias": bias and plan.dense(bias)}], "stage_count": 1}
    plan.call(kernel, product=product, starts=starts, experts=experts)
    return out


def _depth_of(x: Fact, up: Fact, weights: Fact, is_down: bool, per_element: int = 1) -> int:
    """Older models give the last two dimensions in the other order, so the input's size tells more than they do."""
    hidden = (x.known_shape or (None,))[-1]
    hidden = hidden if isinstance(hidden, int) else int(up.shape[-1]) * per_element
    size = int(math.prod(weights.shape[1:])) * per_element
    if weights.ndim != 3 or not weights.size or not hidden or size % hidden:
        return 0
    return size // hidden if is_down else hidden


def _by_experts(weights: Array, depth: int) -> Array:
    return weights.reshape(len(weights), -1, depth).swapaxes(1, 2)


def _float_layouts(*inputs: Any, **_: Any) -> dict[int, Layout]:
    weights = {at: inputs[at] for at in range(2, len(inputs), 2) if inputs[at] and inputs[at].dtype == FLOAT32}
    depths = {at: _depth_of(inputs[0], inputs[2], own, at == 4) for at, own in weights.items()}
    return {at: Layout(Panels, _by_experts, (depth,)) for at, depth in depths.items() if depth}


@lowering("MoE", domain=MICROSOFT, cases="float, constant weights", packs=_float_layouts)
def mixture(plan: Builder, x: Term, logits: Term, *operands: Term | None, **settings: Any) -> Term:
    def layer(weights: Term, bias: Term | None, rows: Tensor, starts: Tensor) -> Tensor:
        if not isinstance(weights, WholePanels):
            raise Declined("its kernel takes prepacked weights")
        product = {"columns": weights.columns, "depth": weights.depth, "tap_counts": (1, 1), "batches": 1}
        product |= weights.panel_arguments() | row_arguments(rows.shape[:1], [weights.depth])
        return _call_layer(plan, "experts_gemm", rows, starts, weights, bias, **product)

    require_float32(x, logits)
    given = (*operands, None, None, None)
    layers = [weights and partial(layer, weights, bias) for weights, bias in zip(given[:6:2], given[1:6:2])]
    shares = softmax_along(plan, logits, [1])
    return _mixed(plan, x, logits, shares, settings["normalize_routing_weights"], layers, settings)


def _int4_layouts(*inputs: Any, **settings: Any) -> dict[int, Layout]:
    """All of a layer's experts are one matrix, in which each has whole panels."""
    given: tuple[Any, ...] = (*inputs, *[None] * _SHARES)
    layouts = {}
    for number, places in enumerate(_QUANTIZED_LAYERS, 1):
        weights, scales, _, zeros = (given[at] for at in places)
        if not weights and number == len(_QUANTIZED_LAYERS):
            break
        bits = settings[f"fc{number}_expert_weight_bits"] or settings["expert_weight_bits"]
        if bits != 4 or not scales or weights.dtype != UINT8 or scales.dtype != FLOAT32:
            return {}
        depth, blocks = _depth_of(given[0], given[2], weights, number == 2, 2), (*scales.shape, 1, 1, 1)[2]
        if not depth or not blocks or depth % (blocks * lib.INT4_DEPTH) or scales.ndim > 3:
            return {}
        columns = 2 * weights.size // depth
        if columns % (weights.shape[0] * _WIDEST_PANEL) or scales.size != columns * blocks:
            return {}
        zero_shape = (weights.shape[0], columns // weights.shape[0], (blocks + 1) // 2)
        if any(x and x.constant is None for x in (weights, scales, zeros)) or (
            zeros and (zeros.shape, zeros.dtype) != (zero_shape, UINT8)
        ):
            return {}
        layouts[places[0]] = Layout(Int4Panels, by_columns, (columns,))
        layouts[places[1]] = Layout(WholePanels, by_columns, (columns,))
    return layouts


@lowering(
    "QMoE", domain=MICROSOFT, cases="float, 4 bits, sizes that 64 divides, blocks of 32 or more", packs=_int4_layouts
)
def quantized_mixture(plan: Builder, *inputs: Any, **settings: Any) -> Term:
    def layer(weights: Any, scales: Any, bias: Term | None, zeros: Term | None, rows: Tensor, starts: Tensor) -> Tensor:
        depth, rounds = 2 * weights.depth, settings["block_size"] > 0 and settings["accuracy_level"] == INT8_ACCURACY
        runs = rows.shape[0] * (depth // lib.INT4_DEPTH), ffi.sizeof("struct rounded_run")
        product = {
            "panels": weights.tensor(),
            "scales": scales.tensor(),
            "zeros": zeros and zero_points_of(plan, scales, zeros.content),
            "scratch": plan.allocate(UINT8, runs) if rounds else None,
            "columns": weights.columns // weights.shape[0],
            "depth": depth,
            "block": depth // scales.depth,
            "has_vnni": plan.kernels.has_vnni,
        }
        return _call_layer(plan, "experts_int4_gemm", rows, starts, weights, bias, **product)

    given: tuple[Any, ...] = (*inputs, *[None] * _SHARES)
    x, logits, shares = given[0], given[1], given[_SHARES]
    require_float32(x, logits, shares)
    if not isinstance(given[2], Int4Panels) or (shares and shares.shape != logits.shape):
        raise Declined(
            "its kernel takes prepacked weights of 4 bits, in sizes that 64 divides and blocks of 32 or more"
        )
    layers = [given[places[0]] and partial(layer, *[given[at] for at in places]) for places in _QUANTIZED_LAYERS]
    normalizes = settings["normalize_routing_weights"] if shares else 1
    return _mixed(plan, x, logits, shares or softmax_along(plan, logits, [1]), normalizes, layers, settings)
