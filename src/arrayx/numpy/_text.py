"""Arrays as text, and text as arrays. NumPy does the reading and the formatting, and so must be installed."""

from __future__ import annotations

from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from arrayx._array import printing
from arrayx._base.errors import error
from arrayx._operands.conversion import (
    asarray,
    is_numpy,
)
from arrayx._operands.export import exported

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator


__all__ = [
    "array2string", "array_repr", "array_str", "format_float_positional", "format_float_scientific", "fromfile",
    "fromstring", "genfromtxt", "get_printoptions", "loadtxt", "printoptions", "savetxt", "set_printoptions",
]  # fmt: skip


def _by_numpy(name: str, doc: str, *, reads: bool = False) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        import numpy

        like = kwargs.pop("like", None)
        with printing.numpys_options():
            result = getattr(numpy, name)(*map(exported, args), **{key: exported(arg) for key, arg in kwargs.items()})
        if reads and is_numpy(result, "ndarray") and hasattr(result, "mask"):
            raise error(TypeError, "usemask gives a masked array: keep that data in NumPy")
        return asarray(result, device=getattr(like, "device", None)) if reads else result

    call.__name__ = call.__qualname__ = name
    call.__doc__, call.__code__ = (
        f"{doc} The arguments are those of `numpy.{name}`.",
        call.__code__.replace(co_name=name),
    )
    return call


loadtxt = _by_numpy("loadtxt", "Read a table of numbers from text.", reads=True)
genfromtxt = _by_numpy("genfromtxt", "Read a table of numbers, some of which may be missing, from text.", reads=True)
fromstring = _by_numpy("fromstring", "Read a vector from a string.", reads=True)
fromfile = _by_numpy("fromfile", "Read a vector from a file of text or of bare elements.", reads=True)
savetxt = _by_numpy("savetxt", "Write a vector or a matrix as text.")
array2string = _by_numpy("array2string", "Return an array's elements as text.")
array_repr = _by_numpy("array_repr", "Return an array as NumPy's `repr` would give it.")
array_str = _by_numpy("array_str", "Return an array as NumPy's `str` would give it.")
format_float_positional = _by_numpy("format_float_positional", "Return a float as text with no exponent.")
format_float_scientific = _by_numpy("format_float_scientific", "Return a float as text with an exponent.")


def get_printoptions() -> dict[str, Any]:
    """Return the current arguments of `set_printoptions`."""
    return printing.get_printoptions() | printing.NUMPYS_DEFAULTS | printing.for_numpy


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    suppress: bool | None = None,
    nanstr: str | None = None,
    infstr: str | None = None,
    formatter: Any = None,
    sign: str | None = None,
    floatmode: str | None = None,
    *,
    legacy: Any = None,
    override_repr: Any = None,
) -> None:
    """Set how arrays print. While an option beyond `arrayx.set_printoptions`'s is set, NumPy formats the elements."""
    printing.set_printoptions(precision, threshold, edgeitems, linewidth, suppress)
    given = {"nanstr": nanstr, "infstr": infstr, "sign": sign, "floatmode": floatmode, "legacy": legacy}
    options = printing.for_numpy | {name: value for name, value in given.items() if value is not None}
    options |= {"formatter": formatter, "override_repr": override_repr}  # which NumPy resets in each call
    printing.for_numpy = {name: value for name, value in options.items() if value != printing.NUMPYS_DEFAULTS[name]}


@contextmanager
def printoptions(*args: Any, **kwargs: Any) -> Iterator[dict[str, Any]]:
    """A context manager within which the arguments of `set_printoptions` hold."""
    old = get_printoptions()
    try:
        set_printoptions(*args, **kwargs)
        yield get_printoptions()
    finally:
        set_printoptions(**old)
