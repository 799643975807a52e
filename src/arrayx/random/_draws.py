"""One call of a distribution: its checked parameters, and the plain draws that it is made of."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dispatch.levels import is_differentiated
from arrayx._dtypes import (
    FLOAT_FORMATS,
    computed_as,
    float64,
    int64,
    supported_on,
)
from arrayx._operands.conversion import is_array
from arrayx.random._basic import Basic
from arrayx.random._parameters import arrange, as_real, finished, real_dtype, refuse

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array, DeviceLike, DTypeLike

# What a parameter must be, and the test that it is not. NaN passes the first two, and gives NaN.
_CHECKS: dict[str, Callable[[Any], Any]] = {
    "any": lambda x: False,
    "positive": lambda x: x <= 0,
    "at least 0": lambda x: x < 0,
    "above 1": lambda x: (x <= 1) | (x != x),
    "from 0 to 1": lambda x: (x < 0) | (x > 1) | (x != x),
    "above 0 and at most 1": lambda x: (x <= 0) | (x > 1) | (x != x),
    "at least 0 and below 1": lambda x: (x < 0) | (x >= 1) | (x != x),
    "from 0 to 9e18": lambda x: (x < 0) | (x > 9e18) | (x != x),
    "a whole number from 0 to 2**53": lambda x: (x < 0) | (x > 2**53) | (x % 1 != 0),
}


class Draws:
    """Each keyword is a parameter, as its value and a key of `_CHECKS`. `given` has them as floats."""

    def __init__(
        self,
        source: Basic,
        size: Any,
        dtype: DTypeLike | None,
        device: DeviceLike | None,
        **parameters: tuple[Any, str],
    ) -> None:
        given, self.shape, self.device = arrange([value for value, _ in parameters.values()], size, device)
        self._source, self._size, self._dtype = source, size, real_dtype(dtype, self.device)
        self._wide = computed_as(self._dtype)
        self.given = [as_real(value, self._dtype) for value in given]
        for (name, (_, demand)), value in zip(parameters.items(), self.given, strict=True):
            refuse(_CHECKS[demand](value), f"{name} must be {demand}")

    @classmethod
    def of_counts(cls, source: Basic, size: Any, device: DeviceLike | None, **parameters: tuple[Any, str]) -> Self:
        """For a discrete distribution, which is computed in the widest floats whatever the default is."""
        place = arrange([value for value, _ in parameters.values()], size, device)[2]
        return cls(source, size, supported_on(float64, place), place, **parameters)

    def array(self, value: Any) -> Array:
        """Python's own arithmetic would raise where an array's gives an infinity."""
        return value if is_array(value) else ops.full((), value, dtype=self._wide, device=self.device)

    def uniform(self) -> Array:
        """On `[0, 1)`."""
        return self._source._uniform(self.shape, self._wide, self.device)

    def inner_uniform(self) -> Array:
        """Strictly between 0 and 1."""
        return ops.maximum(self.uniform(), 2.0 ** -(FLOAT_FORMATS[self._wide][0] + 1))

    def normal(self) -> Array:
        return self._source._normal(self._source._stream.reserve(), self.shape, self._wide, self.device)

    def exponential(self) -> Array:
        return -ops.log(self.inner_uniform())

    def constant(self, parameter: Any) -> Any:
        """Return a parameter of a rejection sampler, whose result is no smooth function of it."""
        if is_array(parameter) and is_differentiated(parameter):
            raise error(NotImplementedError, "there is no derivative rule for a parameter of shape; detach() it")
        return parameter

    def gamma(self, shape: Any) -> Array:
        return ops.gamma_variate(self.constant(shape), self.normal(), self.uniform())

    def log_gamma(self, shape: Any) -> Array:
        """For a small shape, the variate itself would underflow."""
        return ops.log(self.gamma(shape + 1)) - ops.divide(self.exponential(), shape)

    def poisson(self, mean: Any) -> Array:
        return ops.poisson_variate(mean, self.uniform())

    def result(self, values: Array) -> Array:
        return finished(values, self._dtype, self._size)

    def counts(self, values: Array) -> Array:
        largest = 2.0**63 - 2.0 ** (63 - FLOAT_FORMATS[self._wide][0])
        return finished(ops.minimum(values, largest), int64, self._size)
