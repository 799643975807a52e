"""The matrix exponential: a [13/13] Pade approximant, scaled and squared as by Al-Mohy and Higham (2009)."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import LinAlgError, error
from arrayx._base.loading import loaded
from arrayx._dispatch.levels import holds_anywhere, local
from arrayx._dtypes import complex128, float64, floating_or_default, supported_on
from arrayx._operands.conversion import asarray
from arrayx.linalg._norms import matrix_norm

if TYPE_CHECKING:
    from arrayx._base.typing import Array

_DEGREE = 13
_COEFFICIENTS = [math.comb(_DEGREE, k) / math.perm(2 * _DEGREE, k) for k in range(_DEGREE + 1)]
_LEADING_ERROR = math.factorial(_DEGREE) ** 2 / (math.factorial(2 * _DEGREE) * math.factorial(2 * _DEGREE + 1))
_REACH = 4.25  # the size up to which the approximant is exact in double precision


def _size(x: Array) -> Array:
    return matrix_norm(x, ord=1, keepdims=True)


def _squarings(a: Array) -> Array:
    """Judge each matrix by the roots of its powers' norms, which spares a non-normal one needless squarings."""
    size = _size(a)
    unit = a / ops.where(size > 0, size, 1)
    square = unit @ unit
    fourth = square @ square
    reach = size * ops.maximum(_size(fourth) ** (1 / 4), _size(fourth @ square) ** (1 / 6))
    # Cancellation can make the powers small while their terms, and so their rounding errors, are large.
    sums, magnitudes = (
        ops.ones(a.shape[-1], dtype=supported_on(float64, a.device), device=a.device)[None],
        ops.abs(unit),
    )
    for _ in range(2 * _DEGREE + 1):
        sums = sums @ magnitudes
    excess = ops.log2(ops.max(sums, axis=-1, keepdims=True) * (_LEADING_ERROR * 2.0**53)) / (2 * _DEGREE) + ops.log2(
        size
    )
    count = ops.ceil(ops.maximum(ops.log2(reach / _REACH), excess))
    return ops.where(ops.isfinite(count) & (count > 0), count, 0)


def expm(A: Any) -> Array:
    """Return the exponential of square matrices.

    >>> arrayx.linalg.expm(arrayx.asarray([[0.0, 2.0], [0.0, 0.0]]))
    Array([[1., 2.],
           [0., 1.]])
    """
    given = asarray(A)
    if given.size == 1 and given.ndim < 2:
        given = ops.reshape(given, (1, 1))
    if given.ndim < 2 or given.shape[-1] != given.shape[-2]:
        raise error(LinAlgError, f"needs square matrices, not shape {given.shape}")
    dtype = floating_or_default(given.dtype, given.device)
    if given.shape[-1] < 2:
        return ops.exp(asarray(given, dtype=dtype))
    a = asarray(given, dtype=supported_on(complex128 if dtype.kind == "c" else float64, given.device))
    squarings = _squarings(a.detach())
    a = a * 0.5**squarings
    powers = [ops.eye(a.shape[-1], dtype=a.dtype, device=a.device), a @ a]
    powers += [fourth := powers[1] @ powers[1], fourth @ powers[1]]

    def in_even_powers(c: list[float]) -> Array:
        low = c[0] * powers[0] + c[1] * powers[1] + c[2] * powers[2] + c[3] * powers[3]
        return low + powers[3] @ (c[4] * powers[1] + c[5] * powers[2] + c[6] * powers[3])

    even, odd = in_even_powers(_COEFFICIENTS[::2]), a @ in_even_powers(_COEFFICIENTS[1::2])
    state: tuple[Any, Array] = 0, powers[0] + ops.solve(even - odd, 2 * odd)

    def squared(state: tuple[Any, Array]) -> tuple[Any, Array]:
        done, result = state
        factor = ops.where(is_pending := squarings > done, result, 0)
        return done + 1, ops.where(is_pending, factor @ factor, result)

    if local.state.fence is not None:  # the trace of a loop's body must hold for any number of squarings
        state = loaded("while_loop").while_loop(lambda state: ops.any(squarings > state[0]), squared, state)
    else:
        while holds_anywhere(squarings > state[0]):
            state = squared(state)
    return asarray(state[1], dtype=dtype)
