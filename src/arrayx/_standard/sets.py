"""Set functions. Unique values come in ascending order; each NaN is distinct, and the two zeros are one value."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from arrayx import ops
from arrayx._dispatch.events import listeners
from arrayx._dtypes import int64
from arrayx._operands.arguments import smaller
from arrayx._operands.conversion import as_arrays, asarray, is_weak
from arrayx._standard.elementwise import saturate
from arrayx.devices import META, common_device

if TYPE_CHECKING:
    from arrayx._base.typing import Array


class UniqueAllResult(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCountsResult(NamedTuple):
    values: Array
    counts: Array


class UniqueInverseResult(NamedTuple):
    values: Array
    inverse_indices: Array


def _starts_run(ordered: Array) -> Array:
    first = ops.ones(smaller(ordered.size, 1), dtype=bool, device=ordered.device)
    return ops.concat((first, ordered[1:] != ordered[:-1]))


def _run_lengths(is_start: Array) -> Array:
    starts = ops.coordinates(is_start)[0]
    end = ops.full(smaller(is_start.size, 1), is_start.size, dtype=int64, device=is_start.device)
    return ops.concat((starts[1:], end)) - starts


def runs(order: Array, is_start: Array) -> tuple[Array, Array, Array]:
    """Given a stable order and where its runs of equals start, return their first items, each item's run, and sizes."""
    inverse = ops.empty(order.size, dtype=int64, device=order.device)
    inverse[order] = ops.cumulative_sum(is_start) - 1
    return order[is_start], inverse, _run_lengths(is_start)


def unique_values(x: Array, /) -> Array:
    """Return the distinct values."""
    ordered = ops.sort(ops.reshape(x, -1))
    return ops.compress(ordered, _starts_run(ordered))


def unique_counts(x: Array, /) -> UniqueCountsResult:
    """Return the distinct values, and how often each occurs."""
    ordered = ops.sort(ops.reshape(x, -1))
    is_start = _starts_run(ordered)
    return UniqueCountsResult(ops.compress(ordered, is_start), _run_lengths(is_start))


def unique_all(x: Array, /) -> UniqueAllResult:
    """Return the distinct values, the first flat index of each, the indices that rebuild `x` from them, and counts."""
    x = asarray(x)
    flat = ops.reshape(x, -1)
    order = ops.argsort(flat)
    ordered = flat[order]
    is_start = _starts_run(ordered)
    firsts, inverse, counts = runs(order, is_start)
    return UniqueAllResult(ordered[is_start], firsts, ops.reshape(inverse, x.shape), counts)


def unique_inverse(x: Array, /) -> UniqueInverseResult:
    """Return the distinct values, and the indices that rebuild `x` from them."""
    everything = unique_all(x)
    return UniqueInverseResult(everything.values, everything.inverse_indices)


def _by_table(values: Array, members: Array) -> Array | None:
    """Look integers up in a table, if the members' range is no larger than a few times the data."""
    if (
        not {values.dtype.kind, members.dtype.kind} <= {"i", "u"}
        or members._tracker is not None
        or members.device is META
        or listeners.on_is_traced(members)
    ):
        return None
    low, high = int(ops.min(members)) - 1, int(ops.max(members)) + 1  # the two ends stand for all that is beyond them
    if high - low > 6 * (values.size + members.size) or max(-low, high) >= 2**62:
        return None
    table = ops.zeros(high - low + 1, dtype=bool, device=members.device)
    table[asarray(members, dtype=int64) - low] = True
    return ops.gather(table, (ops.clamp(saturate(values, int64), low, high) - low,), 0)


def isin(x1: Array | complex, x2: Array | complex, /, *, invert: bool = False) -> Array:
    """Return whether each element of `x1` equals some element of `x2`, or with `invert`, whether it equals none."""
    compare = ops.not_equal if invert else ops.equal
    if is_weak(x2):
        return compare(x1, x2)
    if is_weak(x1):
        return (ops.all if invert else ops.any)(compare(x1, x2))
    values, members = as_arrays(x1, x2)
    if members.size == 0:
        return ops.full(values.shape, bool(invert), device=common_device((values, members)))
    if (found := _by_table(values, members)) is not None:
        return ~found if invert else found
    ordered = ops.sort(ops.reshape(members, -1))
    # Promotion would take int64 and uint64 to a float, which cannot tell all their values apart.
    keys = saturate(values, ordered.dtype) if {values.dtype.kind, ordered.dtype.kind} == {"i", "u"} else values
    nearest = ops.minimum(ops.bisect(ordered, keys, False), ordered.size - 1)
    return compare(values, ops.gather(ordered, (nearest,), 0))
