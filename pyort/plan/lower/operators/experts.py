"""Mixtures of experts. The tokens are sorted by expert, so that each layer is one call and the rest is elementwise."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from pyort.graph.facts import Fact
from pyort.kernels._native import lib
from pyort.memory.element_types import FLOAT32, INT64, UINT8, Array
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.microsoft.packed_weights import INT8_ACCURACY
from pyort.ops.registry import find_operator
from pyort.plan.ir.terms import Tensor, Term
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.fused import apply
from pyort.plan.lower.operators.activations import gelu, relu, swish
from pyort.plan.lower.operators.arithmetic import affine, clamp, multiply
from pyort.plan.lower.operators.block_products import BITS, block_arguments
from pyort.plan.lower.operators.gathering import taken
from pyort.plan.lower.operators.products import row_arguments
from pyort.plan.lower.operators.reductions import reduced
from pyort.plan.lower.operators.statistics import softmax_along
from pyort.plan.packing.blocks import CodePanels, ScalePanels, by_columns
from pyort.plan.packing.layouts import Layout, Packed, Panels
from pyort.plan.select.products import narrowed_if_exact
from pyort.plan.select.registry import Choice, Declined, lowering, require_float32
from pyort.plan.target import Target

Layer = Callable[[Tensor, Tensor], Tensor]  # It takes the sorted rows, and where each expert's rows start.
_LAYERS = ("up", "down", "linear")  # The name of each of a layer's inputs starts so. The last layer is optional.


def _named(op_type: str, inputs: tuple[Any, ...]) -> dict[str, Any]:
    """Gives a node's inputs by the names that its definition has for them, with None for those that it omits."""
    operator = find_operator(MICROSOFT, op_type, 1)
    assert operator is not None
    return dict.fromkeys(operator.input_names) | dict(zip(operator.input_names, inputs))


def _inputs_of(layer: str, given: dict[str, Any], *kinds: str) -> list[Any]:
    """Gives some of a layer's inputs, such as its weights and its bias."""
    return [given[f"{layer}_{kind}"] for kind in kinds]


def _activated(plan: Builder, gate: Term, name: str) -> Term:
    """Applies the activation of this name."""
    if name in ("relu", "relu2"):
        positive = relu(plan, gate)
        return positive if name == "relu" else multiply(plan, positive, positive)
    if name in ("gelu", "geglu"):
        return gelu(plan, gate, approximate="tanh")
    if name not in ("silu", "identity"):
        raise Declined("its activation is unknown")
    return swish(plan, gate, alpha=1) if name == "silu" else gate


def _gated(plan: Builder, gate: Tensor, linear: Tensor | None, settings: dict[str, Any]) -> Term:
    """Gives the hidden layer: the activated gate, times the linear part if there is one.

    With `swiglu_fusion`, the columns of `gate` hold both, interleaved (1) or one after the other (2).
    """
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
    """Routes each token to its experts, runs the layers on the sorted tokens, and sums a token's weighted results."""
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
    plan: Builder, rows: Tensor, starts: Tensor, weights: Packed, bias: Term | None, product: dict[str, Any]
) -> Tensor:
    """Multiplies each expert's rows by its weights and adds its bias. `product` has the other arguments of `gemm`."""
    experts, columns = weights.shape[0], weights.columns
    require_float32(bias)
    if rows.shape[1] != product["depth"] or starts.size != experts + 1 or (bias and bias.shape != (experts, columns)):
        raise Declined("its layers don't fit together")
    out = plan.allocate(FLOAT32, (rows.shape[0], columns))
    product |= {"out": out, "result_stride": columns, "batch_invariant": plan.target.batch_invariant}
    product["epilogue"] = {"stages": [{"bias": bias and plan.dense(bias)}], "stage_count": 1}
    plan.call("experts_gemm", product=product, starts=starts, experts=experts)
    return out


def _depth_of(x: Fact, up: Fact, weights: Fact, is_down: bool, bits: tuple[int, int] = (8, 8)) -> int:
    """Gives the depth of a layer's product, or 0 if the shapes don't fit.

    `bits` says how much of a byte a weight takes in `up` and in `weights`, if they are packed.
    Older models give the last two dimensions in the other order, so the input's size tells more than they do.
    """
    hidden = (x.known_shape or (None,))[-1]
    hidden = hidden if isinstance(hidden, int) else int(up.shape[-1]) * 8 // bits[0]
    size = int(math.prod(weights.shape[1:])) * 8 // bits[1]
    if weights.ndim != 3 or not weights.size or not hidden or size % hidden:
        return 0
    return size // hidden if is_down else hidden


def _by_experts(weights: Array, depth: int) -> Array:
    """Arranges a layer's weights as [experts, depth, columns]."""
    return weights.reshape(len(weights), -1, depth).swapaxes(1, 2)


def _select_floats(target: Target, *inputs: Fact | None, **_: Any) -> Choice | None:
    """Packs each layer as one matrix for each expert."""
    given, layouts = _named("MoE", inputs), {}
    for layer in _LAYERS:
        if weights := given[name := f"{layer}_weights"]:
            depth = _depth_of(given["x"], given["up_weights"], weights, layer == "down")
            if weights.dtype != FLOAT32 or not depth:
                return None
            layouts[name] = narrowed_if_exact(target, weights, Layout(Panels, _by_experts, (depth,)))
    return Choice(layouts)


@lowering("MoE", domain=MICROSOFT, cases="float, constant weights", select=_select_floats, requires="prepacked weights")
def mixture(plan: Builder, *inputs: Term | None, **settings: Any) -> Term:
    """Lowers a mixture whose experts have float32 weights."""

    def layer(weights: Panels, bias: Term | None, rows: Tensor, starts: Tensor) -> Tensor:
        product = {"a": rows, "columns": weights.columns, "depth": weights.depth, "tap_counts": (1, 1), "batches": 1}
        product |= weights.panel_arguments() | row_arguments(rows.shape[:1], [weights.depth])
        return _call_layer(plan, rows, starts, weights, bias, product)

    given = _named("MoE", inputs)
    x, logits = given["x"], given["logits"]
    require_float32(x, logits)
    layers = [
        given[f"{name}_weights"] and partial(layer, *_inputs_of(name, given, "weights", "bias")) for name in _LAYERS
    ]
    shares = softmax_along(plan, logits, [1])
    return _mixed(plan, x, logits, shares, settings["normalize_routing_weights"], layers, settings)


def _bits_of(layer: str, settings: dict[str, Any]) -> int:
    return settings[f"fc{_LAYERS.index(layer) + 1}_expert_weight_bits"] or settings["expert_weight_bits"]


def _select_blocks(target: Target, *inputs: Fact | None, **settings: Any) -> Choice | None:
    """Packs each layer's codes and scales as one matrix for each expert."""
    given, layouts = _named("QMoE", inputs), {}
    for layer in _LAYERS:
        weights, scales, zeros = _inputs_of(layer, given, "weights", "scales", "zeros")
        if not weights:
            continue
        bits = _bits_of(layer, settings)
        if bits not in BITS or not scales or weights.dtype != UINT8 or scales.dtype != FLOAT32:
            return None
        depth = _depth_of(given["x"], given["up_weights"], weights, layer == "down", (_bits_of("up", settings), bits))
        experts, blocks = weights.shape[0], (*scales.shape, 1, 1, 1)[2]
        if not depth or not blocks or depth % (blocks * lib.LEAST_BLOCK_DEPTH) or scales.ndim > 3:
            return None
        columns = weights.size * 8 // (bits * depth * experts)
        if scales.size != experts * columns * blocks:
            return None
        zero_shape = (experts, columns, -(-blocks * bits // 8))
        if zeros and (zeros.constant is None or (zeros.shape, zeros.dtype) != (zero_shape, UINT8)):
            return None
        layouts[f"{layer}_weights"] = Layout(CodePanels, by_columns, (experts, columns))
        layouts[f"{layer}_scales"] = Layout(ScalePanels, by_columns, (experts, columns))
    return Choice(layouts)


@lowering(
    "QMoE",
    domain=MICROSOFT,
    cases="float; 2, 4 or 8 bits, in whole blocks that 16 divides",
    select=_select_blocks,
    requires="prepacked weights of 2, 4 or 8 bits, in whole blocks that 16 divides",
)
def quantized_mixture(plan: Builder, *inputs: Any, **settings: Any) -> Term:
    """Lowers a mixture whose experts have weights that are quantized in blocks."""
    rounds = settings["block_size"] > 0 and settings["accuracy_level"] == INT8_ACCURACY

    def layer(name: str, rows: Tensor, starts: Tensor) -> Tensor:
        weights, scales, bias, zeros = _inputs_of(name, given, "weights", "scales", "bias", "zeros")
        bits = _bits_of(name, settings)
        if rows.shape[1] != weights.depth * 8 // bits:
            raise Declined("its layers don't fit together")
        product = block_arguments(plan, rows, weights, scales, zeros, bits, rounds=rounds)
        return _call_layer(plan, rows, starts, weights, bias, product)

    given = _named("QMoE", inputs)
    x, logits, shares = given["x"], given["logits"], given["shares"]
    require_float32(x, logits, shares)
    if shares and shares.shape != logits.shape:
        raise Declined("its router's weights don't have the shape of its logits")
    layers = [given[f"{name}_weights"] and partial(layer, name) for name in _LAYERS]
    normalizes = settings["normalize_routing_weights"] if shares else 1
    return _mixed(plan, x, logits, shares or softmax_along(plan, logits, [1]), normalizes, layers, settings)
