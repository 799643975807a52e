"""Which elements of a derivative are unused, after a rule whose arithmetic loses the marks of `zeros.py`.

The rules of the other rows move elements or mark their own results. Where the answer here is not exact, it takes an
unused element for a used one, which can give NaN but no wrong number.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._dtypes import float32
from arrayx._ffi import Handle
from arrayx._rules import RULES
from arrayx._rules.rule import Derivative
from arrayx._rules.spectra import VALUES_ALONE, VALUES_AMONG
from arrayx._rules.zeros import has_no_zero
from arrayx._table import ROWS

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array

_MOVING = "cast transfer gather compress concat stack embedding sort ranked"
_MARKING = ["var", "euclidean_norm", "matmul", "linear", *(n for n in RULES if ROWS[n].formula or ROWS[n].reduction)]
KEEP_MARKS = frozenset([*_MOVING.split(), *_MARKING])

# These add elements with no weight, so their own rule shows what is reached. A running product reaches as a sum does.
_ADDING = {
    **{name: name for name in ("cumulative_sum", "cumulative_max", "cumulative_min")},
    **{name: name for name in ("max_pool", "unpool", "sum_pool", "sum_unpool")},
    "cumulative_prod": "cumulative_sum",
}

# The one axis along which the first argument's elements mix, given the arguments.
_ALONG: dict[str, Callable[[Sequence[Any]], int]] = {
    "fft_c2c": lambda args: args[2],
    "fft_r2c": lambda args: args[2],
    "fft_c2r": lambda args: args[2],
    "softmax": lambda args: args[1],
    "layer_norm": lambda args: -1,
}

_ON_MATRICES = ("cholesky", "pivoted_lu", "inv", "det", "slogdet", "qr", *VALUES_AMONG, *VALUES_ALONE)

# For the other rows, how many of its leading axes keep them apart.
_APART: dict[str, Callable[[Sequence[Any]], int]] = {
    "convolve": lambda args: 1,
    "convolve_transposed": lambda args: 1,
    "cross_entropy": lambda args: args[0].ndim - 1,
    "channel_norm": lambda args: int(args[3] > 0),  # with groups
    "attention": lambda args: args[0].ndim - 1,
}


def _used(change: Array | None) -> Array | None:
    return None if change is None else ops.cast(~ops.is_unused(change), float32)


def _unused(name: str, change: Array, result: Array, is_first: bool, args: Sequence[Any]) -> Array:
    """Return where `change` does not reach `result`. If `is_first`, one of them belongs to the first argument."""
    marks = ops.is_unused(change)
    if is_first and name in _ALONG:
        return ops.all(marks, axis=_ALONG[name](args), keepdims=True)
    lead = args[0].ndim - 2 if name in _ON_MATRICES else _APART[name](args) if is_first and name in _APART else 0
    if change.shape[:lead] != result.shape[:lead]:
        lead = 0
    lines = ops.all(marks, axis=tuple(range(lead, change.ndim)))
    return ops.reshape(lines, lines.shape + (1,) * (result.ndim - lead))


def _marked(name: str, result: Any, changes: Sequence[tuple[Array | None, bool]], args: Sequence[Any]) -> Any:
    if not isinstance(result, Handle) or has_no_zero(result):  # type: ignore[arg-type]
        return result
    unused: Any = True
    for change, is_first in changes:
        if change is not None:
            unused = unused & _unused(name, change, result, is_first, args)  # type: ignore[arg-type]
    return ops.marked(result, unused)  # type: ignore[arg-type]


def marked_tangents(rule: Derivative, results: Any, tangents: Sequence[Array | None], y: Any, *args: Any) -> Any:
    """Return what a forward rule gave, with its unused elements marked."""
    parts = results if type(y) is tuple else (results,)
    if rule.name in _ADDING:
        reached = RULES[_ADDING[rule.name]].forward(list(map(_used, tangents)), y, *args)
        parts = (ops.marked(parts[0], (reached[0] if type(y) is tuple else reached) == 0), *parts[1:])
    else:
        changes = [(t, i == 0) for i, t in enumerate(tangents)]
        parts = tuple(_marked(rule.name, part, changes, args) for part in parts)
    return parts if type(y) is tuple else parts[0]


def marked_cotangents(
    rule: Derivative,
    parts: Sequence[Any],
    g: Any,
    wanted: Sequence[Any],
    transpose: Callable[[Derivative, Any], Sequence[Any]],
    args: Sequence[Any],
) -> Sequence[Any]:
    """Return what a transpose gave, with the unused elements marked for each steep node among `wanted`."""
    if rule.name in _ADDING:
        reached = transpose(RULES[_ADDING[rule.name]], list(map(_used, g)) if type(g) is list else _used(g))
        return (ops.marked(parts[0], reached[0] == 0),)
    changes = g if type(g) is list else [g]
    return [
        _marked(rule.name, part, [(change, i == 0) for change in changes], args) if node and node.is_steep else part
        for i, (part, node) in enumerate(zip(parts, wanted, strict=False))
    ]
