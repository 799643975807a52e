"""Ops are merged only if their numbers have the same values."""

import numpy as np
import pytest

import arrayx as xp


@pytest.mark.parametrize("base", [int, float, complex])
def test_numbers_that_print_alike_stay_apart(base):
    rounded = type("Rounded", (base,), {"__repr__": lambda self: "about 2"})

    def scaled(x):
        return xp.stack([x * rounded(2), x * rounded(3)])

    x = xp.arange(4.0)
    np.testing.assert_array_equal(xp.compile(scaled, fullgraph=True)(x), scaled(x))


def test_an_integer_too_long_to_print_is_an_operand():
    is_below = xp.compile(lambda x: x < 10**5000, fullgraph=True)
    assert xp.all(is_below(xp.arange(4)))
