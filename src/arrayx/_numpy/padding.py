"""`pad`, one axis after another."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error, shown
from arrayx._numpy.quantiles import median
from arrayx._operands.arguments import along, as_int, as_tuple, require_choice, resolve_axis, with_length
from arrayx._operands.conversion import as_operand, asarray
from arrayx._standard.creation import linspace
from arrayx._standard.manipulation import moveaxis

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array

_STATISTICS: dict[str, Callable[..., Array]] = {
    "maximum": ops.max,
    "minimum": ops.min,
    "mean": ops.mean,
    "median": median,
}
# The keyword that each mode takes, and its default.
_OPTIONS: dict[str, tuple[str | None, Any]] = {
    "constant": ("constant_values", 0),
    "linear_ramp": ("end_values", 0),
    **dict.fromkeys(("reflect", "symmetric"), ("reflect_type", "even")),
    **dict.fromkeys(("edge", "wrap", "empty"), (None, None)),
    **dict.fromkeys(_STATISTICS, ("stat_length", None)),
}


def _spread(given: Any, count: int) -> list[Any]:
    items = list(as_tuple(given)) if hasattr(given, "__len__") and getattr(given, "ndim", 1) > 0 else [given]
    if len(items) not in (1, count):
        raise error(ValueError, f"expected one value, one pair, or a pair for each axis, not {shown(given)}")
    return items * count if len(items) == 1 else items


def _pairs(given: Any, ndim: int) -> list[list[Any]]:
    """Return a value before and a value after, for each axis."""
    is_nested = (
        hasattr(given, "__len__")
        and getattr(given, "ndim", 2) > 1
        and all(hasattr(item, "__len__") and getattr(item, "ndim", 1) for item in as_tuple(given))
    )
    return [_spread(pair, 2) for pair in (_spread(given, ndim) if is_nested else [given] * ndim)]


def _repeating(x: Array, axis: int, before: int, after: int, mode: str, is_odd: bool) -> Array:
    length = x.shape[axis]
    # Indices that an accelerator computed would have to be checked there, which waits.
    places = ops.arange(-before, length + after, device="cpu" if x.device._is_accelerator else x.device)
    if mode == "edge" or length == 1:
        return ops.gather(x, (ops.clamp(places, 0, length - 1).to_device(x.device),), axis)
    if mode == "wrap":
        return ops.gather(x, ((places % length).to_device(x.device),), axis)
    period = 2 * length - 2 * (mode == "reflect")
    turns, within = divmod(places, period)
    is_mirrored = within >= length
    sources = ops.where(is_mirrored, period - within - (mode == "symmetric"), within)
    values = ops.gather(x, (sources.to_device(x.device),), axis)
    if not is_odd:
        return values
    # A mirror image is turned over about the last value, and each period climbs by twice the rise.
    first, last = along(x, axis, slice(1)), along(x, axis, slice(-1, None))
    column = with_length((1,) * x.ndim, axis, places.size)
    climb = ops.reshape(ops.cast(turns.to_device(x.device), x.dtype), column)
    mirrored = ops.where(ops.reshape(is_mirrored.to_device(x.device), column), 2 * last - values, values)
    return ops.where(climb == 0, mirrored, mirrored + climb * 2 * (last - first))


def _margin(x: Array, axis: int, width: int, mode: str, option: Any) -> Array:
    """Return what goes before `x`."""
    if mode == "linear_ramp":
        return moveaxis(linspace(option, along(x, axis, 0), width, endpoint=False, dtype=x.dtype), 0, axis)
    if mode in _STATISTICS:
        if option is not None and as_int(option) < 1:
            raise error(ValueError, f"stat_length must be at least 1, not {option}")
        value = _STATISTICS[mode](along(x, axis, slice(option)), axis=axis, keepdims=True)
        value = value if x.dtype.kind in "fc" else ops.round(value)
    else:
        value = as_operand(0 if option is None else option, x.device, x.dtype)
    return ops.broadcast_to(asarray(value, dtype=x.dtype), with_length(x.shape, axis, width))


def widths_of(pad_width: Any, ndim: int) -> list[tuple[int, int]]:
    if isinstance(pad_width, dict):
        by_axis = {resolve_axis(axis, ndim): _spread(width, 2) for axis, width in pad_width.items()}
        pad_width = [by_axis.get(axis, [0, 0]) for axis in range(ndim)]
    widths = [(as_int(before), as_int(after)) for before, after in _pairs(pad_width, ndim)]
    if any(min(pair) < 0 for pair in widths):
        raise error(ValueError, f"pad_width must not be negative, and is {shown(pad_width)}")
    return widths


def pad(array: Any, pad_width: Any, mode: str = "constant", **kwargs: Any) -> Array:
    """Return a copy with margins of `pad_width`: a number, a pair, a pair for each axis, or a dict of those by axis.

    The modes and their keywords are NumPy's.

    >>> arrayx.pad(arrayx.asarray([1, 2, 3]), (2, 1), "reflect")
    Array([3, 2, 1, 2, 3, 2])
    """
    require_choice("mode", mode, tuple(_OPTIONS))
    padded = x = asarray(array)
    keyword, option = _OPTIONS[mode]
    if set(kwargs) - {keyword}:
        raise error(ValueError, f"mode {mode!r} does not take {', '.join(sorted(set(kwargs) - {keyword}))}")
    option = kwargs.get(keyword or "", option)
    if keyword == "reflect_type":
        require_choice(keyword, option, ("even", "odd"))
    options = _pairs(None if keyword == "reflect_type" else option, x.ndim)
    widths = widths_of(pad_width, x.ndim)
    # A result that is too large is refused before the first axis is padded.
    ops.empty(
        [length + sum(pair) for length, pair in zip(x.shape, widths, strict=True)], dtype=x.dtype, device=x.device
    )
    for axis, ((before, after), (first, second)) in enumerate(zip(widths, options, strict=True)):
        if before == after == 0:
            continue
        if mode not in ("constant", "empty") and x.shape[axis] == 0:
            raise error(ValueError, f"mode {mode!r} cannot extend the empty axis {axis}")
        if mode in ("edge", "wrap", "reflect", "symmetric"):
            padded = _repeating(padded, axis, before, after, mode, option == "odd")
        else:
            ending = ops.flip(_margin(ops.flip(padded, axis=axis), axis, after, mode, second), axis=axis)
            padded = ops.concat((_margin(padded, axis, before, mode, first), padded, ending), axis=axis)
    return asarray(padded, copy=padded is x or None)
