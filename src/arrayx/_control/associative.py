"""`associative_scan`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error
from arrayx._control.carries import described, fresh, leaves_like
from arrayx._control.flow import body
from arrayx._control.functions import pinned
from arrayx._operands.arguments import as_int, resolve_axis
from arrayx._transforms.arguments import as_leaves, require_callable
from arrayx._transforms.trees import unflatten

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array


def associative_scan(fn: Callable[[Any, Any], Any], elems: Any, reverse: bool = False, axis: int = 0) -> Any:
    """Return the running results of an associative `fn` along an axis of an array, or of a tree of them.

    `fn` combines many pairs at once, which it finds along that axis. It is called about twice the logarithm of the
    length times.

    >>> arrayx.associative_scan(arrayx.add, arrayx.arange(5))
    Array([ 0,  1,  3,  6, 10])
    """
    require_callable(fn)
    arrays, skeleton = as_leaves(elems, "elems")
    if not arrays:
        return elems
    axis, reverse = resolve_axis(as_int(pinned(axis)), arrays[0].ndim), bool(pinned(reverse))
    if len({x.shape[axis : axis + 1] for x in arrays}) > 1:
        shapes = ", ".join(str(x.shape) for x in arrays)
        raise error(ValueError, f"elems must have one length along axis {axis}, and their shapes are {shapes}")

    def along(arrays: list[Array], *ends: int | None) -> list[Array]:
        return [ops.subview(x, (*[slice(None)] * axis, slice(*ends))) for x in arrays]

    def combined(first: list[Array], second: list[Array]) -> list[Array]:
        result = body(fn)(unflatten(skeleton, first), unflatten(skeleton, second))
        leaves = as_leaves(leaves_like(skeleton, result, "the result of fn", "elems"), "the result of fn")[0]
        for y, x in zip(leaves, first, strict=True):
            if y.shape != x.shape or y.dtype is not x.dtype:
                raise error(TypeError, f"fn turns {described(x)} into {described(y)}; it must keep shapes and dtypes")
        return leaves

    def running(arrays: list[Array]) -> list[Array]:
        """The odd places are the running results of the pairs, and each even one follows from the place before."""
        if (length := arrays[0].shape[axis]) < 2:
            return arrays
        odd = running(combined(along(arrays, 0, -1, 2), along(arrays, 1, None, 2)))
        parts = [((1,), along(arrays, 1)), ((1, None, 2), odd)]
        if length > 2:
            parts.append(((2, None, 2), combined(along(odd, (length - 1) // 2), along(arrays, 2, None, 2))))
        results = [ops.empty(x.shape, dtype=x.dtype, device=x.device) for x in arrays]
        for ends, values in parts:
            for target, y in zip(along(results, *ends), values, strict=True):
                ops.assign(target, y)
        return results

    def turned(arrays: list[Array]) -> list[Array]:
        return [fresh(ops.flip(x, axis=axis) if reverse else x, False) for x in arrays]

    return unflatten(skeleton, turned(running(turned(arrays))))
