"""`prange`."""

from typing import SupportsIndex


def prange(*bounds: SupportsIndex) -> range:
    """Return `range(*bounds)`, for a loop whose turns are independent. Under `compile` the threads share them.

    No turn may touch an element that another writes. Turns may add to, multiply, or take the `min` or `max` of a number
    from before the loop, and the result is then the same for any number of threads.

    >>> @arrayx.compile
    ... def total(x):
    ...     s = 0.0
    ...     for i in arrayx.prange(len(x)):
    ...         s += x[i] ** 2
    ...     return s
    >>> total(arrayx.arange(4.0))
    Array(14.)
    """
    return range(*bounds)
