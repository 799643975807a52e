"""The two zeros of the chain rule.

A zero may stop an infinite slope only where the path is unused. So in a tangent or a cotangent, `-0.0` marks an element
that is unused, and `+0.0` is a zero that was computed, which gives NaN at an infinite slope. The mark survives addition
exactly, and costs no memory.

Forward mode always keeps the marks. Reverse mode keeps them only for a *steep* node: one at or after an op whose slope
can be infinite, for its own level or an outer one. Nothing reads the sign of a zero in the cotangent of any other.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._dispatch.levels import concrete, holds_anywhere, is_differentiated, may_hold
from arrayx._dtypes import float32
from arrayx._operands.scaling import is_free_to_read

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array
    from arrayx._dtypes import DType
    from arrayx._rules.rule import Shaped


def mark_of(dtype: DType) -> complex:
    return complex(-0.0, -0.0) if dtype.kind == "c" else -0.0


def zero_for(node: Any) -> complex:
    """Return the cotangent of an unused element of a node."""
    return mark_of(node.dtype) if node.is_steep else 0


def unused_for(form: Shaped) -> Array:
    return ops.full(form.shape, mark_of(form.dtype), dtype=form.dtype, device=form.device)


def is_computed_zero(change: Array) -> Array:
    return (change == 0) & ~ops.is_unused(change)


def has_no_zero(change: Array) -> bool:
    """Return whether there is surely nothing to mark. On a device or in a trace, marking is cheaper than looking."""
    return is_free_to_read(change) and bool(ops.all(concrete(change)))


def marked_sum(change: Array, axis: Any, keepdims: bool, dtype: DType | None = None) -> Array:
    """Return a sum that is unused where all its terms are."""
    total = ops.sum(change, axis=axis, dtype=dtype, keepdims=keepdims)
    if has_no_zero(total):
        return total
    return ops.marked(total, ops.all(ops.is_unused(change), axis=axis, keepdims=keepdims))


def marked_product(left: Array, right: Array, changing: int, zeros_stop: bool) -> Array:
    """Return `left @ right`, where operand `changing` is a derivative.

    An element is unused if its line of the derivative is, or if `zeros_stop` and the other operand has only zeros in
    its line. For a product with a vector, so is one whose terms are each unused for either reason. As in the
    elementwise rules, any zero stops a tangent, and only a constant one stops a cotangent.
    """
    product, change, factor = left @ right, (left, right)[changing], (right, left)[changing]
    if has_no_zero(product):
        return product
    lines = ops.is_unused(change)
    if left.ndim > 1 and right.ndim > 1 and 1 not in product.shape[-2:]:
        unused = ops.all(lines, axis=-1 - changing, keepdims=True)
        return ops.marked(
            product, unused | ~ops.any(factor, axis=changing - 2, keepdims=True) if zeros_stop else unused
        )
    if zeros_stop and may_hold(product == 0):
        present = ops.cast(factor != 0, float32)
    else:
        shape = list(factor.shape)
        if factor.ndim > 1:
            shape[-1 - changing] = 1
        present = ops.ones(shape, dtype=float32, device=product.device)
    used = ops.cast(~lines, float32)
    return ops.marked(product, (present @ used if changing else used @ present) == 0)


def stopped_by_zeros(left: Array, right: Array, changing: int) -> tuple[Array, Array]:
    """Return two matrices for the same product, but in which a line of zeros stops an infinite cotangent.

    That is operand `changing`. A change of those zeros would not stop it, so the derivative by them is NaN.
    """
    change, factor = (left, right)[changing], (right, left)[changing]
    is_wild = ~ops.isfinite(change)
    if is_free_to_read(change) and not holds_anywhere(is_wild):
        return left, right
    is_stopped = is_wild & ~ops.any(factor, axis=-1 - changing, keepdims=True).mT
    change = ops.where(is_stopped, 1, change)
    if is_differentiated(factor):
        lines, nan = (
            ops.any(is_stopped, axis=changing - 2, keepdims=True).mT,
            ops.full((), math.nan, dtype=factor.dtype, device=factor.device),
        )
        factor = factor + ops.chain_mask(factor, ops.where(lines, nan, 0))
    return (factor, change) if changing else (change, factor)


def marked_by_guess(result: Array, changes: Sequence[Array]) -> Array:
    """Mark the result of a linear map that we cannot see into, given its operands.

    A zero is unused if they all are, or if they hold no computed zero and are unused at that very place.
    """
    marks = [ops.is_unused(change) for change in changes]
    unused: Any = True
    for mark in marks:
        unused = unused & ops.all(mark).to_device(result.device)
    if len(changes) == 1 and (changes[0].shape, changes[0].device) == (result.shape, result.device):
        unused = unused | (marks[0] & ~ops.any(is_computed_zero(changes[0])))
    return ops.marked(result, unused)
