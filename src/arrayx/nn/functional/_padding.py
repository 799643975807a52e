"""Padding, with PyTorch's order of widths and names of modes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error, shown
from arrayx._numpy import padding
from arrayx._operands.arguments import as_ints
from arrayx._operands.constant_settings import require_constant
from arrayx._operands.conversion import is_array
from arrayx.nn.functional._settings import setting

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array

_NUMPY_MODES = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def _inside(x: Array, margins: list[tuple[int, int]]) -> Array:
    if not any(map(any, margins)):
        return x
    return ops.subview(x, tuple(slice(a, max(n - b, 0)) for n, (a, b) in zip(x.shape, margins, strict=True)))


def filled(shape: Sequence[int], name: str, value: Any, like: Array) -> Array:
    """Return a new array that is full of a setting, with the dtype and the device of `like`."""
    if not (is_array(value) and value._tracker is not None):
        return ops.full(shape, value, dtype=like.dtype, device=like.device)
    if like.dtype.kind not in "fc":
        require_constant(f"{name}, for an integer input,", value)
    result = ops.empty(shape, dtype=like.dtype, device=like.device)
    ops.assign(result, value if value.ndim == 0 else setting(name, value, like))
    return result


def pad(input: Array, pad: Sequence[int], mode: str = "constant", value: float | Array | None = None) -> Array:
    """Return a copy with margins. `pad` has the widths before and after the last axis, then the one before, and so on.

    A negative width crops. The modes are "constant", which fills with `value`, "reflect", "replicate" and "circular".

    >>> arrayx.nn.functional.pad(arrayx.asarray([[1, 2, 3]]), (2, -1), "replicate")
    Array([[1, 1, 1, 2]])
    """
    widths = as_ints(pad)
    if len(widths) % 2 or len(widths) > 2 * input.ndim:
        raise error(ValueError, f"pad needs two widths for each of the last axes of shape {input.shape}, not {widths}")
    if mode != "constant" and mode not in _NUMPY_MODES:
        raise error(
            NotImplementedError, f"mode must be 'constant', 'reflect', 'replicate' or 'circular', not {shown(mode)}"
        )
    pairs = [(0, 0)] * (input.ndim - len(widths) // 2) + list(zip(widths[::2], widths[1::2], strict=True))[::-1]
    added, cut = ([(max(sign * a, 0), max(sign * b, 0)) for a, b in pairs] for sign in (1, -1))
    shape = [length + sum(pair) for length, pair in zip(input.shape, pairs, strict=True)]
    if min(shape, default=0) < 0:
        raise error(ValueError, f"pad {widths} crops more than there is of shape {input.shape}")
    if mode == "constant":
        padded = filled(shape, "value", 0 if value is None else value, input)
        ops.assign(_inside(padded, added), _inside(input, cut))
        return padded
    if value:
        raise error(ValueError, f"mode {mode!r} takes no value, and {value} was given")
    for length, pair in zip(input.shape, added, strict=True):
        if mode != "replicate" and max(pair) > (most := max(length - (mode == "reflect"), 0)):
            raise error(ValueError, f"mode {mode!r} adds at most {most} to an axis of length {length}, not {max(pair)}")
    if mode == "circular":  # what is cropped does not come round again
        return padding.pad(_inside(input, cut), added, "wrap")
    return _inside(padding.pad(input, added, _NUMPY_MODES[mode]), cut)
