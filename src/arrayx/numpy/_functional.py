"""Applying Python functions to elements, lines and pieces."""

from __future__ import annotations

import itertools
import math
import re
from functools import reduce, update_wrapper
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dtypes import (
    as_dtype,
)
from arrayx._operands.arguments import (
    as_ints,
    resolve_axis,
)
from arrayx._operands.conversion import (
    as_arrays,
    asarray,
    is_weak,
)
from arrayx._standard.manipulation import broadcast_shapes, moveaxis
from arrayx.numpy._arguments import cast, truths
from arrayx.numpy._ufunc import ufunc

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Sequence

    from arrayx._base.typing import Array, DTypeLike
    from arrayx.devices import Device

__all__ = ["apply_along_axis", "apply_over_axes", "frompyfunc", "piecewise", "vectorize"]


def _indices(shape: Sequence[int]) -> Iterator[tuple[int, ...]]:
    return itertools.product(*map(range, shape))


def _gathered(results: list[Any], shape: tuple[int, ...], dtype: DTypeLike | None, device: Device) -> Array:
    """The first result decides the dtype, as in NumPy."""
    dtype = dtype or asarray(results[0]).dtype
    values = cast(asarray(results, device=device), dtype)
    return ops.reshape(values, shape + values.shape[1:])


def apply_along_axis(func1d: Callable[..., Any], axis: int, arr: Any, *args: Any, **kwargs: Any) -> Array:
    """Return the function's results for each line along an axis, whose place their own axes take."""
    x = asarray(arr)
    lines, axis = moveaxis(x, axis, -1), resolve_axis(axis, x.ndim)
    if not math.prod(lines.shape[:-1]):
        raise error(ValueError, f"shape {x.shape} has no lines along axis {axis}")
    out = _gathered(
        [func1d(lines[index] if index else lines, *args, **kwargs) for index in _indices(lines.shape[:-1])],
        lines.shape[:-1],
        None,
        x.device,
    )
    return moveaxis(out, range(x.ndim - 1, out.ndim), range(axis, axis + out.ndim - x.ndim + 1))


def apply_over_axes(func: Callable[[Array, int], Any], a: Any, axes: Any) -> Array:
    """Return the result of `func(x, axis)` for each axis in turn, with that axis kept."""
    x = asarray(a)
    for axis in [resolve_axis(each, x.ndim) for each in as_ints(axes)]:
        y = asarray(func(x, axis))
        if y.ndim not in (x.ndim, x.ndim - 1):
            raise error(ValueError, f"the function gave shape {y.shape} for shape {x.shape}")
        x = y if y.ndim == x.ndim else ops.expand_dims(y, axis)
    return x


def piecewise(x: Any, condlist: Any, funclist: Sequence[Any], *args: Any, **kw: Any) -> Array:
    """Return each function or value where its condition is true, and one more, or zero, where none is."""
    points = asarray(x)
    is_single = not hasattr(condlist, "__len__") or getattr(condlist, "ndim", points.ndim + 1) <= points.ndim
    is_single = is_single or (points.ndim > 0 and is_weak(condlist[0]))
    masks = [
        ops.broadcast_to(truths(each, points.device), points.shape) for each in ([condlist] if is_single else condlist)
    ]
    if len(funclist) == len(masks) + 1:
        masks.append(~reduce(ops.logical_or, masks))
    if len(funclist) != len(masks):
        raise error(ValueError, f"{len(masks)} conditions need as many functions or one more, not {len(funclist)}")
    out = ops.zeros(points.shape, dtype=points.dtype, device=points.device)
    for mask, piece in zip(masks, funclist, strict=True):
        if not callable(piece):
            out[mask] = piece
        elif (chosen := points[mask]).size:
            out[mask] = piece(chosen, *args, **kw)
    return out


def _core_axes(signature: str) -> list[list[tuple[str, ...]]]:
    one = r"\((\w+(,\w+)*)?\)"
    text = "".join(signature.split())
    if not re.fullmatch(rf"{one}(,{one})*->{one}(,{one})*", text):
        raise error(ValueError, f"{signature!r} is not a signature such as '(m,n),(n)->(m)'")
    return [
        [tuple(filter(None, names.split(","))) for names in re.findall(r"\((.*?)\)", side)] for side in text.split("->")
    ]


def _parts(x: Array, shape: tuple[int, ...], core: tuple[int, ...]) -> Iterable[Any]:
    """Elements are Python numbers, as in NumPy, unless that would lose a gradient or a batch."""
    spread = ops.broadcast_to(x, shape + core)
    if core or x._tracker is not None:
        return (spread[index] if index else spread for index in _indices(shape))
    return ops.reshape(spread, -1).tolist()  # type: ignore[no-any-return]


class vectorize:
    """A function that calls `pyfunc` on each element of its broadcast arguments, or with a `signature`, on each core.

    `otypes` gives the results' dtypes, which are otherwise those of the first call. `excluded` names the positions and
    keywords to pass on as they are. With keywords alone, it is a decorator.
    """

    def __init__(
        self,
        pyfunc: Callable[..., Any] | None = None,
        otypes: Any = None,
        doc: str | None = None,
        excluded: Any = None,
        cache: bool = False,
        signature: str | None = None,
    ) -> None:
        if pyfunc is not None:
            update_wrapper(self, pyfunc, updated=())
        self.__doc__ = doc or self.__doc__
        self.pyfunc, self.excluded, self.signature = pyfunc, set(excluded or ()), signature
        self.otypes = None if otypes is None else [as_dtype(each) for each in otypes]
        self._cores = None if signature is None else _core_axes(signature)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.pyfunc is None:
            return vectorize(args[0], self.otypes, excluded=self.excluded, signature=self.signature)
        given: dict[Any, Any] = dict(enumerate(args)) | kwargs
        labels = [label for label in given if label not in self.excluded]
        if not labels:
            return self.pyfunc(*args, **kwargs)
        arrays = as_arrays(*map(given.get, labels))
        cores, sizes = self._cores_of(arrays)
        shape = broadcast_shapes(*[x.shape[: x.ndim - len(core)] for x, core in zip(arrays, cores, strict=True)])
        columns = [_parts(x, shape, core) for x, core in zip(arrays, cores, strict=True)]
        if labels == list(range(len(given))):
            results = list(map(self.pyfunc, *columns))
        else:
            calls = (given | dict(zip(labels, row, strict=True)) for row in zip(*columns, strict=True))
            results = [
                self.pyfunc(*[call[i] for i in range(len(args))], **{key: call[key] for key in kwargs})
                for call in calls
            ]
        outs = (
            self._collected(results, shape, arrays[0].device)
            if results
            else self._empty(shape, sizes, arrays[0].device)
        )
        return outs[0] if len(outs) == 1 else tuple(outs)

    def _cores_of(self, arrays: Sequence[Array]) -> tuple[list[tuple[int, ...]], dict[str, int]]:
        named = [()] * len(arrays) if self._cores is None else self._cores[0]
        if len(named) != len(arrays):
            raise error(TypeError, f"the signature has {len(named)} arguments, and {len(arrays)} were given")
        cores, sizes = (
            [x.shape[max(x.ndim - len(names), 0) :] for x, names in zip(arrays, named, strict=True)],
            dict[str, int](),
        )
        for core, names in zip(cores, named, strict=True):
            if len(core) != len(names) or any(
                sizes.setdefault(*pair) != pair[1] for pair in zip(names, core, strict=True)
            ):
                raise error(ValueError, f"shapes {', '.join(str(x.shape) for x in arrays)} do not fit {self.signature}")
        return cores, sizes

    def _collected(self, results: list[Any], shape: tuple[int, ...], device: Device) -> list[Array]:
        columns = list(map(list, zip(*results, strict=True))) if isinstance(results[0], tuple) else [results]
        dtypes: Sequence[Any] = self.otypes or [None] * len(columns)
        if len(dtypes) != len(columns):
            raise error(ValueError, f"there are {len(dtypes)} otypes for {len(columns)} results")
        return [_gathered(column, shape, dtype, device) for column, dtype in zip(columns, dtypes, strict=True)]

    def _empty(self, shape: tuple[int, ...], sizes: dict[str, int], device: Device) -> list[Array]:
        cores = self._cores[1] if self._cores else [()] * len(self.otypes or ())
        if self.otypes is None or any(name not in sizes for names in cores for name in names):
            raise error(ValueError, "with no elements, the results' dtypes and shapes are unknown; give otypes")
        pairs = zip(cores, self.otypes, strict=True)
        return [
            ops.empty((*shape, *map(sizes.__getitem__, names)), dtype=dtype, device=device) for names, dtype in pairs
        ]


def frompyfunc(func: Callable[..., Any], /, nin: int, nout: int, *, identity: Any = None) -> ufunc:
    """Return a ufunc that calls a Python function on each element. Its results are numbers, and not objects."""

    def each(*args: Any) -> Any:
        arrays = as_arrays(*args)
        shape = broadcast_shapes(*[x.shape for x in arrays])
        results = list(map(func, *[_parts(x, shape, ()) for x in arrays]))
        columns = [results] if nout == 1 else [[result[i] for result in results] for i in range(nout)]
        outs = tuple(ops.reshape(asarray(column, device=arrays[0].device), shape) for column in columns)
        return outs[0] if nout == 1 else outs

    return ufunc(f"{getattr(func, '__name__', '?')} (vectorized)", each, nin, nout, identity)
