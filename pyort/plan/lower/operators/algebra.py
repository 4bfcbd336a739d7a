"""Products of wide integers, determinants and inverses."""

from __future__ import annotations

from math import prod

from pyort.graph.dims import Shape, minimum
from pyort.memory.element_types import FLOAT64, INT32
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.standard.products import product_shape
from pyort.plan.ir.terms import Tensor, Term, is_one
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.expression_code import ELEMENTS
from pyort.plan.lower.operators.arithmetic import FLOAT_CASES, FLOATS, INTEGERS, converted
from pyort.plan.select.registry import Declined, lowering, require_type

_LARGEST_ELIMINATED = 48  # For larger matrices, numpy's LAPACK repays the way through Python.


def _wide_product(plan: Builder, a: Term, b: Term, shape: Shape) -> Tensor:
    """Multiplies integers of 32 or 64 bits, for a result of this shape."""
    columns, out = b.shape[-1] if b.ndim > 1 else 1, plan.allocate(a.dtype, shape)
    if all(is_one(dim) for dim in b.shape[:-2]):
        sizes = {"batches": 1, "rows": prod(a.shape[:-1])}
    else:
        batch = shape[: -2 if a.ndim > 1 else -1]
        a, b = (plan.tensor(x).broadcast_to((*batch, *x.shape[-2:])) for x in (a, b))
        rows = prod(shape[len(batch) : -1])
        sizes = {"batches": prod(batch), "rows": rows, "b_batch_stride": a.shape[-1] * columns}
    factors = {"a": plan.dense(a), "b": plan.dense(b), "item_size": a.dtype.itemsize}
    plan.call("wide_product", out=out, depth=a.shape[-1], columns=columns, **factors, **sizes)
    return out


def integer_matmul(plan: Builder, a: Term, b: Term) -> Term:
    """Gives numpy's matmul of integers, which wraps around."""
    require_type(INTEGERS, a, b)
    wide = a.dtype if a.dtype.itemsize >= INT32.itemsize else INT32
    return converted(
        plan, _wide_product(plan, converted(plan, a, wide), converted(plan, b, wide), product_shape(a, b)), a.dtype
    )


@lowering("MatMulInteger16", domain=MICROSOFT, cases="16 bits")
def matmul_integer16(plan: Builder, a: Term, b: Term) -> Term:
    dtype = plan.results[0].dtype
    return integer_matmul(plan, converted(plan, a, dtype), converted(plan, b, dtype))


@lowering("Inverse", domain=MICROSOFT, cases=f"{FLOAT_CASES}, up to {_LARGEST_ELIMINATED} rows", approximate=True)
@lowering("Det", cases=f"{FLOAT_CASES}, up to {_LARGEST_ELIMINATED} rows", approximate=True)
def eliminate(plan: Builder, x: Term) -> Tensor:
    require_type(FLOATS, x)
    size, count = x.shape[-1], prod(x.shape[:-2])
    if size > _LARGEST_ELIMINATED:
        raise Declined("LAPACK is faster for matrices of its size")
    out, workers = plan.allocate(x.dtype, plan.shape), minimum(count, plan.threads)
    scratch = plan.allocate(FLOAT64, (workers, 2 * size * size))
    sizes = {"count": count, "size": size, "workers": workers, "inverts": plan.node.op_type == "Inverse"}
    plan.call("eliminate", x=plan.dense(x), out=out, scratch=scratch, element=ELEMENTS[x.dtype], **sizes)
    return out
