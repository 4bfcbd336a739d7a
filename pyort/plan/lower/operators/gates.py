"""The fused gates of hybrid language models, as fused expressions."""

from __future__ import annotations

from pyort.kernels._native import lib
from pyort.ops.microsoft import MICROSOFT
from pyort.plan.ir.terms import Term
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.fused import apply
from pyort.plan.lower.operators.activations import activation, swish
from pyort.plan.lower.operators.arithmetic import add, affine, elementwise, multiply
from pyort.plan.lower.operators.statistics import standardized
from pyort.plan.select.registry import Declined, lowering, require_float32


@elementwise("GatedAdd", domain=MICROSOFT, cases="float")
def gated_add(plan: Builder, x: Term, y: Term, gate: Term) -> Term:
    """Gives x + y * gate."""
    require_float32(x, y, gate)
    return add(plan, x, multiply(plan, y, gate))


@activation("ScaledSiLU", domain=MICROSOFT)
def scaled_silu(plan: Builder, x: Term, scale: Term | None = None, *, alpha: float) -> Term:
    """Gives the Swish of `x` times the input `scale`, or without that times `alpha`."""
    if scale and scale.size != 1:
        raise Declined("its scale is not one number")
    return swish(plan, multiply(plan, x, plan.reshape(scale, ())) if scale else affine(plan, x, alpha), alpha=1.0)


@lowering("LinearAttentionGate", domain=MICROSOFT, approximate=True)
def linear_attention_gate(plan: Builder, a: Term, bias: Term, scale: Term, b: Term | None = None) -> list[Term | None]:
    """Gives the decay of the state, from `a`, and the rate of its update, from `b`."""
    require_float32(a, bias, scale, b)
    decay = multiply(plan, scale, apply(plan, lib.OP_SOFTPLUS, add(plan, a, bias)))
    return [decay, b and apply(plan, lib.OP_SIGMOID, b)]


@lowering("GatedRMSNorm", domain=MICROSOFT, approximate=True)
def gated_rms_norm(plan: Builder, x: Term, scale: Term, gate: Term, *, activation: str, epsilon: float) -> Term:
    """Normalizes each run of channels that is as long as `scale`, and gates the result in the epilogue."""
    require_float32(x, scale, gate)
    by_runs = (*x.shape[:-1], x.shape[-1] // scale.size, scale.size)
    y = multiply(plan, standardized(plan, plan.reshape(x, by_runs), [x.ndim], epsilon, centers=False), scale)
    gate = plan.reshape(gate, by_runs)
    gate = apply(plan, lib.OP_SIGMOID, gate) if activation == "sigmoid" else swish(plan, gate, alpha=1.0)
    return plan.reshape(multiply(plan, y, gate), x.shape)
