"""The state of a generator, and the draws that the others build on."""

from __future__ import annotations

import math
from numbers import Number
from typing import TYPE_CHECKING, Any, Self

from arrayx import ops
from arrayx._base.errors import error
from arrayx._base.sizes import is_symbol
from arrayx._dispatch.levels import holds_anywhere, is_differentiated, local
from arrayx._dtypes import (
    FLOAT_FORMATS,
    HALVES,
    DType,
    as_dtype,
    computed_as,
    float64,
    int64,
    integer_range,
    supported_on,
    uint64,
)
from arrayx._ffi import from_nested, set_scalar
from arrayx._numpy.scattering import top_k
from arrayx._operands.arguments import as_int, as_ints, as_shape, require_objects, resolve_axis, surely
from arrayx._operands.conversion import as_operand, asarray, is_array
from arrayx._standard.data_types import finfo
from arrayx.devices import CPU, Device, as_device
from arrayx.random._parameters import Size, arrange, as_real, finished, real_dtype, refuse
from arrayx.random._singles import Singles, polar
from arrayx.random._stream import Stream

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array, DeviceLike, DTypeLike

# Each round of the gamma sampler accepts over 95% of the elements still pending.
_GAMMA_ROUNDS = 40
_LOOPED_ROUNDS = 8  # which the body of a loop always makes, as its trace must hold for each turn

# Up to this many items, a sample without replacement is the start of a permutation.
_MOST_SHUFFLED = 1 << 12


def _scalar(number: float) -> Array:
    return set_scalar(from_nested(number, None, CPU), True)  # type: ignore[return-value]


class Basic:
    def __init__(self, seed: int | Sequence[int] | None = None) -> None:
        self._stream = Stream(seed)
        self._singles = Singles(self._stream)

    def __repr__(self) -> str:
        return "Generator(Philox)"

    def get_state(self) -> dict[str, Any]:
        """Return plain values from which `set_state` continues the stream."""
        return self._stream.get_state()

    def set_state(self, state: dict[str, Any]) -> None:
        """Continue from where `get_state` was called."""
        self._stream.set_state(state)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (0,), self.get_state()

    __setstate__ = set_state

    def spawn(self, n_children: int) -> list[Self]:
        """Return new generators, independent of this one and of each other."""
        refuse(as_int(n_children) < 0, "n_children must not be negative")
        require_objects(n_children)
        return [type(self)(self._stream.child_seed()) for _ in range(n_children)]

    def _uniform(self, shape: tuple[int, ...], dtype: DType, device: Device) -> Array:
        return self._stream.draw(self._stream.reserve(), shape, dtype, device)

    def random(
        self,
        size: Size = None,
        dtype: DTypeLike | None = None,
        out: Array | None = None,
        *,
        device: DeviceLike | None = None,
    ) -> Array:
        """Return floats that are uniform on `[0, 1)`."""
        if out is not None:
            return fill(out, self.random, size, dtype)
        if size is None and dtype is None and device is None and (one := self._singles.next("uniform")) is not None:
            return _scalar(one)
        _, shape, place = arrange((), size, device)
        dtype = real_dtype(dtype, place)
        values = self._uniform(shape, computed_as(dtype), place)
        if dtype not in HALVES:
            return set_scalar(values, size is None)
        steps = 2 ** FLOAT_FORMATS[dtype][0]  # rounding to nearest could reach 1
        return finished(ops.floor(values * steps) / steps, dtype, size)

    def uniform(
        self,
        low: Any = 0.0,
        high: Any = 1.0,
        size: Size = None,
        *,
        dtype: DTypeLike | None = None,
        device: DeviceLike | None = None,
    ) -> Array:
        """Return floats that are uniform from `low` to `high`. Rounding can give `high` itself."""
        if size is None and dtype is None and device is None and (one := self._singles.uniform(low, high)) is not None:
            return _scalar(one)
        ends, shape, place = arrange((low, high), size, device)
        dtype = real_dtype(dtype, place)
        start, stop = (as_real(end, dtype) for end in ends)
        span = stop - start
        refuse((span < 0) | (span != span) | (span == math.inf), "high - low must be finite and not negative")
        part = self._uniform(shape, computed_as(dtype), place) * (span / 2)  # the whole span may overflow
        return finished(start + part + part, dtype, size)

    def _normal(self, number: int, shape: tuple[int, ...], dtype: DType, device: Device) -> Array:
        """Box and Muller's method, which gives two values for two."""
        count = math.prod(as_shape(shape)) if shape else 1
        radius, angle = polar(self._stream.draw(number, (2, (count + 1) // 2), dtype, device))
        if surely(count == 1):
            return ops.reshape(radius * ops.cos(angle), shape)
        return ops.reshape(ops.concat((radius * ops.cos(angle), (radius * ops.sin(angle))[: count // 2])), shape)

    def standard_normal(
        self,
        size: Size = None,
        dtype: DTypeLike | None = None,
        out: Array | None = None,
        *,
        device: DeviceLike | None = None,
    ) -> Array:
        """Return normal floats with mean 0 and standard deviation 1."""
        if out is not None:
            return fill(out, self.standard_normal, size, dtype)
        if size is None and dtype is None and device is None and (one := self._singles.next("normal")) is not None:
            return _scalar(one)
        _, shape, place = arrange((), size, device)
        dtype = real_dtype(dtype, place)
        return finished(self._normal(self._stream.reserve(), shape, computed_as(dtype), place), dtype, size)

    def normal(
        self,
        loc: Any = 0.0,
        scale: Any = 1.0,
        size: Size = None,
        *,
        dtype: DTypeLike | None = None,
        device: DeviceLike | None = None,
    ) -> Array:
        """Return normal floats with mean `loc` and standard deviation `scale`."""
        if size is None and dtype is None and device is None and (one := self._singles.normal(loc, scale)) is not None:
            return _scalar(one)
        given, shape, place = arrange((loc, scale), size, device)
        dtype = real_dtype(dtype, place)
        centre, spread = (as_real(each, dtype) for each in given)
        refuse(spread < 0, "scale must not be negative")
        z = self._normal(self._stream.reserve(), shape, computed_as(dtype), place)
        return finished(centre + spread * z, dtype, size)

    def exponential(
        self, scale: Any = 1.0, size: Size = None, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
    ) -> Array:
        """Return exponential floats with mean `scale`."""
        if size is None and dtype is None and device is None and (one := self._singles.exponential(scale)) is not None:
            return _scalar(one)
        (mean,), shape, place = arrange((scale,), size, device)
        dtype = real_dtype(dtype, place)
        refuse(mean < 0, "scale must not be negative")
        return finished(
            as_real(mean, dtype) * -ops.log1p(-self._uniform(shape, computed_as(dtype), place)), dtype, size
        )

    def gamma(
        self,
        shape: Any,
        scale: Any = 1.0,
        size: Size = None,
        *,
        dtype: DTypeLike | None = None,
        device: DeviceLike | None = None,
    ) -> Array:
        """Return gamma floats, by Marsaglia and Tsang's method. They are differentiable in `scale`, not in `shape`."""
        (order, spread), lengths, place = arrange((shape, scale), size, device)
        dtype = real_dtype(dtype, place)
        wide = supported_on(float64, place)
        order = asarray(order, dtype=wide, device=None if is_array(order) else place)
        if is_differentiated(order):
            raise error(NotImplementedError, "there is no derivative rule for shape; detach() it")
        refuse((order < 0) | (spread < 0), "shape and scale must not be negative")
        first = self._stream.reserve(2 * _GAMMA_ROUNDS + 1)
        d = order + (order < 1) - 1 / 3  # a shape under 1 is drawn one higher, and corrected below
        cubes = ops.full(lengths, math.nan, dtype=wide, device=place)
        for number in range(first + 1, first + 1 + 2 * _GAMMA_ROUNDS, 2):
            z, u = self._normal(number, lengths, wide, place), self._stream.draw(number + 1, lengths, wide, place)
            step = z / ops.sqrt(9 * d)
            excess = 3 * ops.log1p(ops.maximum(step, -1)) - step * (3 + step * (3 + step))
            is_accepted = (ops.log(1 - u) < z * z / 2 + d * excess) | ~ops.isfinite(d)
            cubes = ops.where(ops.isnan(cubes) & is_accepted, (1 + step) ** 3, cubes)
            may_stop = local.state.fence is None or number - first >= 2 * _LOOPED_ROUNDS - 1
            if may_stop and not holds_anywhere(ops.isnan(cubes) & ~ops.isnan(d)):
                break
        correction = ops.where(order < 1, self._stream.draw(first, lengths, wide, place) ** (1 / order), 1)
        return finished(d * cubes * correction * spread, dtype, size)

    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Size = None,
        dtype: DTypeLike = int64,
        endpoint: bool = False,
        *,
        device: DeviceLike | None = None,
    ) -> Array:
        """Return integers that are uniform from `low` up to `high`, or with no `high`, from 0 up to `low`."""
        if (
            size is None
            and device is None
            and dtype is int64
            and not endpoint
            and (one := self._singles.integer(low, high)) is not None
        ):
            return _scalar(one)
        dtype = as_dtype(dtype)
        ends = [int(end) if type(end) is float and end.is_integer() else end for end in (low, high)]  # as in 1e6
        (low, high), shape, place = arrange((0, ends[0]) if high is None else ends, size, device)
        low, high = (asarray(end, device=place) if is_symbol(end) else end for end in (low, high))
        if dtype.kind not in "biu" or any(
            end.dtype.kind not in "biu" if is_array(end) else not isinstance(end, int) for end in (low, high)
        ):
            raise error(TypeError, f"the bounds and the dtype must be integers; the dtype is {dtype}")
        least, most = (0, 1) if dtype.kind == "b" else integer_range(dtype)
        if 0 not in shape:
            refuse(low > high if endpoint else low >= high, "low must be below high")
            refuse((low < least) | (high > most + (not endpoint)), f"the bounds are beyond the range of {dtype}")
        start, stop = (ops.cast(end, uint64) if is_array(end) else end % 2**64 for end in (low, high))
        count = (
            stop - start + bool(endpoint)
            if is_array(start) or is_array(stop)
            else (high - low + bool(endpoint)) % 2**64
        )
        bits = self._uniform((2, *shape), uint64, place)
        return finished(start + ops.scale_fraction(bits[0], bits[1], count), dtype, size)

    def _order(self, count: int, device: Device) -> Array:
        refuse(count < 0, f"the number of items must not be negative, and is {count}")
        return ops.argsort(self._stream.draw(self._stream.reserve(), (count,), uint64, device))

    def _distinct(self, count: int, wanted: int, device: Device) -> Array:
        """Return so many of the numbers below `count`. A few of many are drawn, and any repeats drawn again."""
        if count <= _MOST_SHUFFLED or wanted > count // 16:
            return self._order(count, device)[:wanted]
        picks, redraws = self.integers(count, size=wanted, device=device), None
        seed = self._stream.get_state()["key"], self._stream.reserve()  # so that later draws do not depend on the luck
        while True:
            order = ops.argsort(picks)
            ordered = picks[order]
            is_repeat = ordered[1:] == ordered[:-1]
            if not holds_anywhere(is_repeat):
                return picks
            redraws = redraws or Basic(seed)
            picks[order[1:]] = ops.where(
                is_repeat, redraws.integers(count, size=wanted - 1, device=device), ordered[1:]
            )

    def permutation(
        self, x: Any, axis: int = 0, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
    ) -> Array:
        """Return a copy of `x` shuffled along an axis, or for an integer, the shuffled `arange(x)`."""
        items, count, place = population(x, axis, device)
        order = self._order(count, place)
        return asarray(order if items is None else ops.gather(items, (order,), axis), dtype=dtype)

    def choice(
        self,
        a: Any,
        size: Size = None,
        replace: bool = True,
        p: Any = None,
        axis: int = 0,
        shuffle: bool = True,
        *,
        dtype: DTypeLike | None = None,
        device: DeviceLike | None = None,
    ) -> Array:
        """Return a sample along an axis of `a`, or of `arange(a)`, with probabilities `p` or uniformly.

        A sample without replacement is always in random order, which `shuffle=False` allows too. One item
        may also be chosen from a list of strings or other objects.
        """
        if size is None and is_of_objects(a):
            return a[int(self.choice(len(a), p=p))]  # type: ignore[no-any-return]
        items, count, place = population(
            a, axis, p.device if device is None and is_array(p) and not is_array(a) else device
        )
        shape = as_shape(() if size is None else size)
        wanted = math.prod(shape)
        refuse(count < (min(wanted, 1) if replace else wanted), f"cannot take {wanted} samples from {count} items")
        if p is None:
            picks = self.integers(count, size=shape, device=place) if replace else self._distinct(count, wanted, place)
        elif replace:
            edges = ops.cumulative_sum(_probabilities(p, count, place))
            picks = ops.bisect(edges / edges[-1:], self.random(shape, edges.dtype, device=place), True)
        else:  # the first arrivals of exponential clocks with those rates
            rates = _probabilities(p, count, place)
            refuse(ops.count_nonzero(rates) < wanted, f"p has fewer than {wanted} nonzero entries")
            arrivals = ops.log(self.exponential(size=count, dtype=rates.dtype, device=place)) - ops.log(rates)
            picks = top_k(arrivals, wanted, mode="smallest").indices
        picks = ops.reshape(picks, shape, copy=True)
        return finished(picks if items is None else ops.gather(items, (picks,), axis), dtype, size)


def fill(out: Array, method: Any, size: Size, dtype: DTypeLike | None) -> Array:
    if not is_array(out) or (dtype is not None and as_dtype(dtype) is not out.dtype):
        raise error(TypeError, "out must be an arrayx array of the given dtype")
    refuse(size is not None and as_ints(size) != out.shape, f"size {size} does not match out, of shape {out.shape}")
    ops.assign(out, method(out.shape, out.dtype, device=out.device))
    return out


def is_of_objects(given: Any) -> bool:
    return isinstance(given, list | tuple) and not all(
        isinstance(x, Number | list | tuple) or hasattr(x, "dtype") for x in given
    )


def population(given: Any, axis: int, device: DeviceLike | None) -> tuple[Array | None, int, Device]:
    items = None if isinstance(given, int) else asarray(given, device=device)
    if items is None or (items.ndim == 0 and items.dtype.kind in "iu"):
        return None, as_int(given), as_device(device) if items is None else items.device
    return items, items.shape[resolve_axis(axis, items.ndim)], items.device


def _probabilities(p: Any, count: int, device: Device) -> Array:
    given = as_operand(p, device).detach() if is_array(p) else asarray(p, device=device)
    refuse(given.shape != (count,), f"p has shape {given.shape}, for {count} items")
    wide = supported_on(float64, given.device)
    tolerance = math.sqrt(finfo(given.dtype if given.dtype.kind == "f" else wide).eps)
    values = ops.cast(given, wide)
    refuse(
        ~ops.all(values >= 0) | ~(ops.abs(ops.sum(values) - 1) <= tolerance),
        "p must not be negative, and must sum to 1",
    )
    return values
