"""Calling a function of one vector, to compare what it does compiled with what it does eagerly, and its callees."""

import numpy as np

import arrayx as xp

VALUES = [3, -1, 4, 1, -5, 9, 2, 6], [2, 7, 1, 8, -2, 8, 1, 3], [-1, -2, -3, -4, -5, -6, -7, -8]


def outcome(function, values):
    x = xp.asarray(values, dtype=xp.float64)
    try:
        return repr((function(x), x))
    except Exception as raised:
        return repr((raised, x))


def within_a_branch(function, x):
    """All that the function does is then staged, however short its loops are."""
    if x[0] > 1000:
        raise AssertionError
    else:  # noqa: RET506
        return function(x)


class Clamp:
    def __init__(self, low):
        self.low = low

    def __call__(self, v, *, by=1):
        while v < self.low:
            v = v + by
        return v


class Gate(xp.nn.Module):
    def forward(self, v):
        return v if v > 0 else v / 2


TABLE = np.arange(24.0).reshape(8, 3)


def first_above(x, limit):
    for i in range(len(x)):
        if x[i] > limit:
            return i
    return None
