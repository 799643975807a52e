"""Dtypes: their names, kinds, limits and promotion, and arithmetic in half precision."""

import itertools

import numpy as np
import pytest
from effort import examples
from records import RECORDS, Draw, leaves, map_arrays

import arrayx as xp

STANDARD = xp.__array_namespace_info__().dtypes()
SHARED = [*STANDARD, "float16"]


def test_the_inspection_api_lists_only_the_standards_dtypes():
    info = xp.__array_namespace_info__()
    assert len(STANDARD) == 13
    assert list(info.dtypes(kind=("bool", "real floating"))) == ["bool", "float32", "float64"]
    assert info.capabilities() == {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}


def test_promotion_is_numpys():
    for a, b in itertools.product(SHARED, repeat=2):
        assert xp.can_cast(getattr(xp, a), getattr(xp, b)) == np.can_cast(a, b)
        for rest in ([], ["float16"], [True], [1], [1.0], [1j]):
            assert xp.result_type(a, b, *rest).name == np.result_type(a, b, *rest).name, (a, b, rest)


def test_bfloat16_promotes_like_float16_and_with_it_to_float32():
    others = (xp.bool, xp.int8, xp.int16, xp.float16, xp.complex64, 1.0)
    names = ["bfloat16", "bfloat16", "float32", "float32", "complex64", "bfloat16"]
    assert [xp.result_type(xp.bfloat16, other).name for other in others] == names


@pytest.mark.parametrize("name", SHARED[1:])
def test_limits_are_numpys(name):
    kind = "iinfo" if "int" in name else "finfo"
    ours, numpys = getattr(xp, kind)(xp.ones(1, dtype=name)), getattr(np, kind)(name)
    assert ours.dtype.name == numpys.dtype.name
    assert ours[:-1] == tuple(getattr(numpys, field) for field in ours._fields[:-1])


def test_limits_of_bfloat16():
    assert xp.finfo(xp.bfloat16)[:3] == (16, 2**-7, float.fromhex("0x1.fep127"))
    assert xp.nextafter(xp.ones(1, dtype=xp.bfloat16), 2).item() == 1 + 2**-7


def test_isdtype():
    kinds = ("bool", "signed integer", "unsigned integer", "integral", "real floating", "complex floating", "numeric")
    for name, kind in itertools.product(SHARED, kinds):
        assert xp.isdtype(getattr(xp, name), kind) == np.isdtype(np.dtype(name), kind)
    assert xp.isdtype(xp.bfloat16, (xp.int8, "real floating"))
    with pytest.raises(ValueError, match="Did you mean 'integral'"):
        xp.isdtype(xp.int8, "integer")


def test_a_dtype_may_be_named_in_other_ways():
    given = ("float32", np.float32, np.dtype("f4"), float, int, bool)
    assert [xp.ones(1, dtype=each).dtype for each in given] == [xp.float32] * 3 + [xp.float64, xp.int64, xp.bool]
    with pytest.raises(TypeError, match="Did you mean 'float32'"):
        xp.ones(1, dtype="flaot32")


def test_the_default_dtype_applies_where_no_argument_decides():
    xp.set_default_dtype(xp.float32)
    whole = xp.arange(3)
    made = (xp.ones(1), xp.asarray([0.5]), xp.linspace(0, 1, 2), whole / 2, whole * 0.5, xp.exp(whole), xp.mean(whole))
    assert {x.dtype for x in (*made, xp.fft.fftfreq(2), xp.linalg.det(xp.eye(2, dtype=xp.int64)))} == {xp.float32}
    assert xp.asarray(1j).dtype == xp.__array_namespace_info__().default_dtypes()["complex floating"] == xp.complex64
    assert xp.asarray(np.ones(1)).dtype == xp.float64
    with pytest.raises(TypeError, match="real floating"):
        xp.set_default_dtype(xp.int32)
    assert xp.get_default_dtype() == xp.float32


@pytest.mark.parametrize("half", [xp.float16, xp.bfloat16])
def test_half_precision_is_float32_rounded_once(half):
    rounded_in_steps = [
        "diff",
        "linalg.cross",
        "linalg.matrix_power",
        "nextafter",
        "einsum",
        "logspace",
        "pad",
        "linalg.lu_solve",
    ]
    skipped = {*rounded_in_steps, "allclose", "empty_like", "ops.bitcast", "ops.is_contiguous", "ops.item"}
    skipped |= {"ops.finished_convolve", "ops.finished_linear"}  # a finish is for float32
    compared = set()
    for name, seed in itertools.product(RECORDS.keys() - skipped, range(examples(40))):
        record = RECORDS[name]
        given = record.draw(Draw(name, seed))
        flat = leaves([given.args, given.kwargs])
        dtypes = {leaf.dtype.name for leaf in flat if isinstance(leaf, np.ndarray)}
        if record.writes or dtypes != {"float32"} or given.kwargs.get("copy") is False:
            continue
        halves = map_arrays(lambda x: xp.astype(xp.asarray(x), half), (given.args, given.kwargs))
        singles = map_arrays(
            lambda x: xp.astype(xp.astype(xp.asarray(x), half), xp.float32), (given.args, given.kwargs)
        )
        try:
            wanted = leaves(record.function(xp)(*singles[0], **singles[1]))
        except (TypeError, ValueError, IndexError):
            continue
        for got, want in zip(leaves(record.function(xp)(*halves[0], **halves[1])), wanted, strict=True):
            keeps_single = name.startswith(("fft.", "ops.fft", "special.")) or any(
                isinstance(leaf, np.dtype) for leaf in flat
            )
            if want.dtype == xp.float32 and not keeps_single:
                assert got.dtype == half, (name, given)
            want = xp.astype(xp.astype(want, got.dtype), want.dtype)
            np.testing.assert_allclose(xp.astype(got, want.dtype), want, rtol=xp.finfo(half).eps, err_msg=name)
        compared.add(name)
    assert len(compared) > examples(110)


def test_half_precision_does_not_lose_rank():
    assert xp.linalg.matrix_rank(xp.eye(128, dtype=xp.bfloat16)) == 128
    assert xp.linalg.matrix_rank(xp.full((2, 2), 60000, dtype=xp.float16)) == 1


def test_a_dtype_equals_what_stands_for_it():
    assert xp.float64 == np.float64 == np.dtype(xp.float64) == xp.float64 == "float64"
    assert xp.float64 not in (xp.float32, "f", None, np.floating, int)


def test_clip_keeps_its_dtype_unless_a_bound_is_a_wider_kind():
    x = xp.asarray([1, 200], dtype=xp.uint8)
    for bounds, dtype, values in (
        ((-5, 1000), xp.uint8, [1, 200]),
        ((xp.asarray(2), xp.asarray(1000)), xp.uint8, [2, 200]),
        ((300, 1000.0), xp.float64, [300, 300]),
        ((xp.asarray(300), xp.asarray(1000.0)), xp.float64, [300, 300]),
    ):
        assert (xp.clip(x, *bounds).dtype, xp.clip(x, *bounds).tolist()) == (dtype, values)


@pytest.mark.parametrize("wrap", [int, xp.asarray])
def test_clip_refuses_a_bound_that_its_dtype_cannot_meet(wrap):
    x = xp.asarray([1, 200], dtype=xp.uint8)
    assert xp.clip(x, wrap(-5), wrap(400)).tolist() == [1, 200]
    for bounds in ({"min": wrap(300)}, {"max": wrap(-1)}):
        with pytest.raises(OverflowError, match="astype"):
            xp.clip(x, **bounds)
