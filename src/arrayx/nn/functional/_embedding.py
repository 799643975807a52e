"""From indices to vectors."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx import linalg, ops
from arrayx._base.errors import error
from arrayx._dispatch.levels import concrete, detach, holds_anywhere, is_batched, is_differentiated
from arrayx._dispatch.modes import is_exporting
from arrayx._dtypes import computed_as, int64
from arrayx._operands.constant_settings import constant
from arrayx.nn.functional._precision import widened

if TYPE_CHECKING:
    from arrayx._base.typing import Array


def require_classes(indices: Array, count: int) -> None:
    if indices.dtype.kind not in "iu":
        raise error(TypeError, f"class indices must be integers, not {indices.dtype}")
    if holds_anywhere(is_outside := (indices < 0) | (indices >= count)):
        first = concrete(indices)[concrete(is_outside)][0]
        raise error(IndexError, f"class {first.item()} is out of range for {count} classes")


def padding_row(padding_idx: int | None, count: int) -> int | None:
    if padding_idx is not None and not -count <= padding_idx < count:
        raise error(AssertionError, f"padding_idx {padding_idx} is out of range for {count} embeddings")
    return None if padding_idx is None else padding_idx % count


def require_dense(sparse: bool) -> None:
    if sparse:
        raise error(NotImplementedError, "arrayx has no sparse gradients; pass sparse=False")


def _limit_norms(weight: Array, indices: Array, max_norm: float, norm_type: float) -> None:
    if not is_batched(weight):  # the members of a batch share it, so it gets the rows of them all
        indices = concrete(indices)
    rows = widened(ops.embedding(weight, indices))
    norms = linalg.vector_norm(rows, axis=-1, keepdims=True, ord=norm_type)
    if is_exporting() or holds_anywhere(norms > max_norm):
        ops.place(weight, (indices,), 0, ops.where(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows))


def embedding(
    input: Array,
    weight: Array,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Array:
    """Return the rows of `weight` that the integers in `input` name. Row `padding_idx` gets no gradient.

    With `max_norm`, those of the rows that are longer are first shortened, in `weight` itself. With
    `scale_grad_by_freq`, the gradient of a row is divided by the number of times that `input` names it.
    """
    require_dense(sparse)
    if max_norm is not None:
        padding_row(padding_idx, len(weight))
        weight = ops.cast(weight, weight.dtype) if is_exporting() else weight
        _limit_norms(detach(weight), input, constant("max_norm", max_norm), constant("norm_type", norm_type))
    rows = ops.embedding(weight, input)
    padding = padding_row(padding_idx, len(weight))
    if scale_grad_by_freq and is_differentiated(rows):
        counts = ops.zeros(len(weight), dtype=computed_as(rows.dtype), device=rows.device)
        ops.accumulate(counts, (input,), 0, 1)
        fixed, shares = detach(rows), ops.cast(1 / ops.gather(counts, (input,), 0), rows.dtype)
        rows = ops.where(ops.isfinite(fixed), fixed + (rows - fixed) * shares[..., None], rows)
    if padding is not None and is_differentiated(rows):
        rows = ops.where((input == padding)[..., None], detach(rows), rows)
    return rows


def one_hot(tensor: Array, num_classes: int = -1) -> Array:
    """Return int64 with a new last axis, which is 1 at each index. By default it is just long enough.

    >>> arrayx.nn.functional.one_hot(arrayx.asarray([2, 0]))
    Array([[0, 0, 1],
           [1, 0, 0]])
    """
    if num_classes == -1:
        if not tensor.size or is_batched(tensor) or tensor.device == "meta":
            raise error(ValueError, "pass num_classes: it cannot be found for an empty, batched or 'meta' array")
        num_classes = int(ops.max(tensor)) + 1
    require_classes(tensor, num_classes)
    return ops.cast(tensor[..., None] == ops.arange(num_classes, device=tensor.device), int64)
