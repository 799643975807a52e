"""Arrays print as NumPy's do, and show what is not the default."""

import numpy as np
import pytest
from effort import examples
from records import Draw

import arrayx as xp


@pytest.mark.parametrize(
    "options", [{}, {"precision": 3, "linewidth": 40}, {"threshold": 5, "edgeitems": 1, "suppress": True}], ids=str
)
def test_arrays_print_as_numpys_do(options):
    xp.set_printoptions(**options)
    for seed in range(examples(400)):
        d = Draw("print", seed)
        dtype = d.pick(d.dtype("biu"), np.dtype("float64"), np.dtype("complex128"))
        x = d.array(dtype, d.shape(1, empty=False), special=dtype.kind != "f")
        if dtype.kind == "f":
            x = np.where(d.rng.random(x.shape) < 0.05, d.pick(0, np.nan, -np.inf, 1e-7, 1e120), x)
        with np.printoptions(**options):
            assert str(xp.asarray(x)) == str(x)
            assert repr(xp.asarray(x)) == "A" + repr(x)[1:]


@pytest.mark.parametrize(
    "x, text",
    [
        (xp.asarray(1.5), "Array(1.5)"),
        (xp.asarray(True), "Array(True)"),
        (xp.asarray([0.1, 2.0], dtype=xp.float32), "Array([0.1, 2. ], dtype=float32)"),
        (xp.asarray([0.1, 3.14], dtype=xp.bfloat16), "Array([0.1 , 3.14], dtype=bfloat16)"),
        (xp.asarray([0.1 - 2j], dtype=xp.complex64), "Array([0.1-2.j], dtype=complex64)"),
        (xp.asarray([-0.0, 0.0]), "Array([-0.,  0.])"),
        (xp.arange(2, device="cpu:1"), "Array([0, 1], device='cpu:1')"),
        (xp.ones((2, 0)), "Array([], shape=(2, 0), dtype=float64)"),
        (xp.ones((2, 3), device="meta"), "Array(..., shape=(2, 3), dtype=float64, device='meta')"),
        (xp.broadcast_to(xp.asarray(1), (10**12,)), "Array([1, 1, 1, ..., 1, 1, 1], shape=(1000000000000,))"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_repr_shows_what_is_not_the_default(x, text):
    assert repr(x) == text


def test_repr_follows_the_default_dtype():
    xp.set_default_dtype(xp.float32)
    assert repr([xp.ones(1), xp.ones(1, dtype=xp.float64)]) == "[Array([1.]), Array([1.], dtype=float64)]"


def test_str_of_a_0d_array_is_that_of_a_number():
    assert [str(xp.asarray(0.1, dtype=dtype)) for dtype in (xp.float16, xp.float32, xp.float64)] == ["0.1"] * 3


def test_bad_options_change_nothing():
    before = xp.get_printoptions()
    with pytest.raises(ValueError, match="linewidth"):
        xp.set_printoptions(precision=2, linewidth=-1)
    assert xp.get_printoptions() == before
