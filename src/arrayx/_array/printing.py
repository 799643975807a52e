"""`repr` and `str` of arrays."""

from __future__ import annotations

import math
import operator
import sys
from typing import TYPE_CHECKING, Any

from arrayx._array.number_formats import Format, common_format, shortest
from arrayx._base.errors import error
from arrayx._dispatch.levels import concrete, is_batched
from arrayx._dtypes import bool as bool_dtype
from arrayx._dtypes import get_default_dtype, int64, promote, real_of, supported_on
from arrayx._ffi import to_nested
from arrayx._operands.arguments import require_objects
from arrayx._operands.export import exported, on_host
from arrayx.backend import BACKENDS
from arrayx.devices import META, get_default_device

if TYPE_CHECKING:
    from collections.abc import Iterator

    from arrayx._base.typing import Array

_options: dict[str, Any] = {"precision": 8, "threshold": 1000, "edgeitems": 3, "linewidth": 75, "suppress": False}

# The options that only `arrayx.numpy` has, and those of them that are set otherwise.
NUMPYS_DEFAULTS = {"nanstr": "nan", "infstr": "inf", "sign": "-", "floatmode": "maxprec", "legacy": False}
NUMPYS_DEFAULTS |= dict.fromkeys(("formatter", "override_repr"))
for_numpy: dict[str, Any] = {}


def numpys_options() -> Any:
    """Return a context within which NumPy prints as arrayx is set to."""
    import numpy

    return numpy.printoptions(**_options, **for_numpy)


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    suppress: bool | None = None,
) -> None:
    """Set how arrays print. The options mean what NumPy's do, and one left as None stays as it is.

    Floats get at most `precision` digits after the point. An array of more than `threshold` elements shows only
    `edgeitems` at each end of each axis. Lines wrap at `linewidth`. `suppress` prints small floats without exponents.
    """
    counts = {"precision": precision, "edgeitems": edgeitems, "linewidth": linewidth}
    given: dict[str, Any] = {name: operator.index(count) for name, count in counts.items() if count is not None}
    if threshold is not None:
        given["threshold"] = threshold
    for name, value in given.items():
        if not value >= 0:
            raise error(ValueError, f"{name} must be at least 0, not {value}")
    _options.update(given, **({} if suppress is None else {"suppress": bool(suppress)}))


def get_printoptions() -> dict[str, Any]:
    """Return the current arguments of `set_printoptions`."""
    return dict(_options)


def _edges(x: Array) -> Any:
    """Return nested lists with `...` for the middle of each long axis. Printing is no op, so modes miss it."""
    edge = _options["edgeitems"]
    if x.ndim == 0:
        return to_nested(on_host(x))
    length = x.shape[0]
    shown: list[Any] = [*range(edge), ..., *range(length - edge, length)] if length > 2 * edge else [*range(length)]
    return [i if i is ... else _edges(BACKENDS[x.device.type].subview(x, i)) for i in shown]


def _leaves(nested: Any) -> Iterator[Any]:
    if isinstance(nested, list):
        for item in nested:
            yield from _leaves(item)
    elif nested is not ...:
        yield nested


def _lay_out(nested: Any, depth: int, text: Format, indent: int, room: int, comma: str) -> str:
    """Return a block whose opening bracket is at column `indent`, and whose lines end by column `room`."""
    if nested is ... or depth == 0:
        return "..." if nested is ... else text(nested)
    items = [_lay_out(item, depth - 1, text, indent + 1, room - 1, comma) for item in nested]
    margin = " " * (indent + 1)
    if depth > 1:
        return "[" + f"{comma}{chr(10) * (depth - 1)}{margin}".join(items) + "]"
    lines = [items[0]]
    for item in items[1:]:
        if len(margin) + len(lines[-1]) + len(comma) + 1 + len(item) < room:
            lines[-1] += f"{comma} {item}"
        else:
            lines[-1] = (lines[-1] + comma).rstrip()
            lines.append(item)
    return "[" + f"\n{margin}".join(lines) + "]"


def _is_summarised(x: Array) -> bool:
    return bool(x.size > _options["threshold"])


def _elements(x: Array, indent: int, room: int, comma: str) -> str:
    if x.size == 0:
        return "[]"
    if for_numpy and x.dtype.name != "bfloat16":
        with numpys_options():
            return str(
                sys.modules["numpy"].array2string(exported(x[...]), room, separator=f"{comma} ", prefix=" " * indent)
            )
    require_objects(math.prod(min(n, 2 * _options["edgeitems"]) for n in x.shape) if _is_summarised(x) else x.size)
    nested = _edges(x) if _is_summarised(x) else to_nested(on_host(x))
    text = common_format([*_leaves(nested)] or [0], x.dtype, _options["precision"], _options["suppress"])
    return _lay_out(nested, x.ndim, text, indent, room, comma).strip()


def represent(x: Array) -> str:
    if x._deleted:
        return f"Array(<deleted>, shape={x.shape}, dtype={x.dtype})"
    if "override_repr" in for_numpy:
        return str(for_numpy["override_repr"](x))
    opening, linewidth = f"{type(x).__name__ if x._is_hooked else 'Array'}(", _options["linewidth"]
    is_opaque = x.device is META or is_batched(x) or x._is_wrapper  # a hook may well print its arguments
    body = opening + ("..." if is_opaque else _elements(concrete(x), len(opening), linewidth - 1, ","))
    extras = []
    if is_opaque or _is_summarised(x) or (x.size == 0 and x.ndim > 1):
        extras.append(f"shape={x.shape}")
    real = supported_on(get_default_dtype(), x.device)
    implied = (bool_dtype, int64, real, promote(real, 1j))
    if x.dtype not in implied or x.size == 0 or is_opaque:
        extras.append(f"dtype={x.dtype}")
    if x.device is META or x.device is not get_default_device():
        extras.append(f"device='{x.device}'")
    extras += ["requires_grad=True"] * x.requires_grad + ["batched=True"] * is_batched(x)
    if not extras:
        return f"{body})"
    ending = f"{', '.join(extras)})"
    fits = len(body.rpartition("\n")[2]) + len(", ") + len(ending) <= linewidth
    return body + (", " if fits else ",\n" + " " * len(opening)) + ending


def as_text(x: Array) -> str:
    if x.device is META or x._deleted or is_batched(x) or x._is_wrapper:
        return represent(x)
    x = concrete(x)
    if x.ndim:
        return _elements(x, 0, _options["linewidth"], "")
    value = to_nested(on_host(x))
    if x.dtype.kind == "c":
        return str(complex(shortest(value.real, real_of(x.dtype)), shortest(value.imag, real_of(x.dtype))))
    if x.dtype.kind == "f" and x.itemsize < 8 and 10.0 ** (6 if x.itemsize == 4 else 3) <= abs(value) < 1e16:
        digits, _, exponent = f"{shortest(value, x.dtype):.8e}".partition("e")  # NumPy shows no digit that it lacks
        return f"{digits.rstrip('0').rstrip('.')}e{exponent}"
    return str(shortest(value, x.dtype) if x.dtype.kind == "f" else value)
