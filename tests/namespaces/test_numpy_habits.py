"""NumPy's methods, functions and ufuncs, on arrayx arrays."""

import warnings
from array import array
from collections import deque
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import arrayx as xp

A = np.array([[1.0, -2, 3], [4, 5, -6]])
SQUARE = np.array([[4.0, 1], [1, 3]])

CALLS = """
x.sum(); x.sum(0, np.float32); x.sum(axis=1, keepdims=True, initial=2); x.sum(where=x > 0); x.prod(1); x.mean(0)
x.mean(axis=1, where=x > 0); x.var(ddof=1); x.std(0, None, None, 1); x.max(1); x.min(initial=-9); x.argmax()
x.argmin(0); x.max(where=x < 0, initial=-9); (x > 0).all(1); (x > 0).any(); (x > 0).sum(); x.cumsum(); x.cumprod(1)
x.copy("F"); x.astype("float32"); x.astype(int, copy=False); x.reshape(3, 2); x.reshape([-1])
x.reshape((3, 2), order="F"); x.T.ravel(); x.T.ravel("K"); x.flatten("F"); x[None].squeeze(); x.transpose()
x.transpose(1, 0); x.view(np.int64); (x * 1j).view(float); x[:, :2].copy().view(complex); (x * 1j).imag; x.real
(x * 1j).conj(); np.exp(x); np.arctan2(x, A); np.float64(2) * x; A - x; np.add.reduce(x)
np.maximum.reduce(x, axis=None); np.cbrt(x); np.concatenate([x, A], 1); np.stack((x, x), axis=-1); np.sum(x, 1)
np.mean(x, keepdims=True); np.std(x, ddof=1); np.clip(x, 0, 2); np.clip(x, a_min=0, a_max=None); np.where(x > 0, x, 0)
np.reshape(x, (3, 2)); np.transpose(x); np.sort(x, 0); np.take(x, [0, 2], 1); np.roll(x, 1, 0); np.flip(x, 1)
np.tril(x, 1); np.diff(x, 1, 0); np.amax(x); np.zeros_like(x); np.full_like(x, 2); np.linspace(x[0], x[1])
np.einsum("ij,kj", x, x); np.pad(x, 1); np.median(x, 0); np.linalg.norm(x, axis=0); np.linalg.solve(x[:, :2], x[:, 0])
np.fft.rfft(x, 4); np.expand_dims(x, 0); np.nansum(x); np.tensordot(x, x, 2); np.moveaxis(x, 0, 1); np.repeat(x, 2)
np.cumsum(x); np.diag(x); np.squeeze(x[:1]); np.real(x)
np.linspace(x[0], 1, endpoint=False); np.clip(abs(x).astype("u1")[0], np.array([300]), None); np.round(x / 7, 2)
np.linalg.pinv(x[:, :2] * [[1, 0], [0, 1e-16]]); x[None].transpose(2, 0, 1)[::2].ravel("K"); x.astype("<f4")
np.vstack([x, A[0]]); np.hstack([x, x]); np.hstack([x[0], 1.0]); np.dot(x, A.T); np.dot(x[0], x[1]); np.dot(x, 2)
np.dot(x[None], x.T[None]); np.outer(x, x[0]); np.diagonal(x, 1); np.diagonal(x[None], 0, 2, 1); np.nanprod(x, 0)
np.nancumsum(x); np.nancumprod(x, axis=1); np.nanargmax(x, 0); np.nanargmin(x); np.nanmedian(x, 1, keepdims=True)
np.percentile(x, [10, 50], axis=1); np.nanpercentile(x, 30); np.partition(x, [0, 1]); np.argpartition(x, 0, axis=0)
np.ones_like(x, "f4", shape=(1, 2)); np.full_like(x, 2, order="C", shape=3); np.add(x, 1, dtype="f4"); np.angle(x + 1j)
np.sinc(x / 4); np.nan_to_num(x); np.iscomplex(x * 1j); np.ascontiguousarray(x.T, like=x); np.fabs(x); np.exp2(x)
np.frexp(x)[0]; np.ldexp(x, 3); np.fmax(x, 0); np.logaddexp2(x, 1); np.modf(x / 4)[0]; np.degrees(x)
np.histogram(x)[0]; np.dstack([x, x]); np.sort(x, None); np.where(x)[0]; np.cov(x); np.linalg.svd(x, compute_uv=False)
np.add.outer(x, x); np.heaviside(x, 0); np.less(x, 2, dtype=bool); np.trace(x)
"""


@pytest.mark.parametrize("call", [call.strip() for line in CALLS.split("\n") for call in line.split(";") if call])
def test_runs_in_arrayx_and_keeps_gradients(call):
    want = eval(call, {"np": np, "A": A, "x": A.copy()})
    got = eval(call, {"np": np, "A": A, "x": xp.asarray(A, copy=True).requires_grad_()})
    assert type(got) is xp.Array
    np.testing.assert_allclose(np.asarray(got.detach()), want, atol=1e-14, strict=True)
    assert got.requires_grad == (got.dtype.kind in "fc" and "_like" not in call)


@pytest.mark.parametrize("call", ["np.zeros_like(x, dtype=object)", "np.frompyfunc(abs, 1, 1)(x)", "np.astype(x, str)"])
def test_what_arrayx_lacks_runs_in_numpy_unless_tracked(call):
    got = eval(call, {"np": np, "x": xp.asarray(A)})
    assert type(got) is np.ndarray
    np.testing.assert_array_equal(got, eval(call, {"np": np, "x": A}), strict=True)
    with pytest.raises((BufferError, TypeError)):
        eval(call, {"np": np, "x": xp.asarray(A, copy=True).requires_grad_()})


ELEMENTWISE = """degrees deg2rad rad2deg radians exp2 fabs frexp modf rint spacing angle nan_to_num fix isreal iscomplex
fmax fmin float_power logaddexp2 divmod ldexp"""


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int64", "float16", "float32", "float64", "complex64"])
@pytest.mark.parametrize("name", ELEMENTWISE.split())
def test_elementwise_functions_that_only_numpy_names_match_it(name, dtype):
    function, values = getattr(np, name), [0, 1, 2, 7, 100]
    if np.dtype(dtype).kind in "fc":
        info = np.finfo(dtype)
        values += [0.5, 2.5, np.inf, np.nan, info.max / 4, info.tiny, info.smallest_subnormal, info.tiny * 0.75]
        values = [value for value in values if value != np.inf or name != "divmod"]  # where the standard differs
        values += [-float(value) for value in values]
    args = [np.array(values, dtype)]
    if np.dtype(dtype).kind == "c" and name in ("float_power", "exp2"):
        args = [np.array([1, 2 + 1j, -0.5j], dtype)]
    if getattr(function, "nin", 1) == 2:
        args = [
            args[0][:, None],
            np.array([0, -1, 3, -30, 140, -160, 1100, -2100, 2**40]) if name == "ldexp" else args[0],
        ]
    with np.errstate(all="ignore"):
        try:
            want = function(*args)
        except TypeError:
            with pytest.raises(TypeError):
                function(*map(xp.asarray, args))
            return
        got = function(*map(xp.asarray, args))
    for ours, theirs in zip(*[each if isinstance(each, tuple) else [each] for each in (got, want)], strict=True):
        assert type(ours) is xp.Array or (dtype == "complex64" and name in ("fmax", "fmin"))
        rounds = theirs.dtype.kind in "fc" and name not in ("frexp", "ldexp", "modf", "spacing")
        rtol = 4 * np.finfo(theirs.dtype).eps if rounds else 0
        np.testing.assert_allclose(np.asarray(ours), theirs, rtol=rtol, strict=True)


def test_the_nan_functions_skip_it():
    x = xp.asarray([[np.nan, 2.0, 3], [np.nan, np.nan, np.nan]])
    assert np.nanprod(x, 1).tolist() == [6, 1]
    assert np.nancumsum(x[0]).tolist() == [0, 2, 5]
    assert (np.nanargmax(x), np.nanargmin(x), np.nanmedian(x)) == (2, 1, 2.5)
    with pytest.raises(ValueError, match="NaN"):
        np.nanargmax(x, 1)


def test_shapes_and_dtypes_are_read_from_any_array():
    x = xp.ones((2, 3), dtype=xp.float32, device="meta").requires_grad_()
    assert (np.shape(x), np.ndim(x), np.size(x, 1), np.iscomplexobj(x)) == ((2, 3), 2, 3, False)
    assert np.result_type(x, 1j) == np.complex64
    assert (x.nbytes, x.itemsize, x.dtype.kind, x.dtype.itemsize) == (24, 4, "f", 4)


def test_only_a_view_has_a_base():
    x = xp.arange(4)
    assert x.base is x[1:].copy().base is None
    x[2:].base[0] = 9
    assert x.tolist() == [9, 1, 2, 3]


def test_out_is_written_and_returned():
    x, ours, theirs = xp.asarray(A), xp.zeros(3), np.zeros(3)
    assert np.sum(x, 0, out=ours) is ours
    assert x.sum(0, out=theirs) is theirs
    assert np.negative(ours, out=ours) is np.fabs(ours, out=ours, where=True) is ours
    assert ours.tolist() == np.abs(theirs).tolist() == [5, 3, 3]


def test_a_write_by_numpy_leaves_saved_values_alone():
    x, constant = xp.ones(2).requires_grad_(), xp.ones(2)
    y = xp.sum(x * constant)
    np.copyto(constant, 7)
    y.backward()
    assert (x.grad.tolist(), constant.tolist()) == ([1, 1], [7, 7])


def test_like_makes_an_arrayx_array():
    assert type(np.arange(3, like=xp.ones(1))) is type(np.ones(3, like=xp.ones(1))) is xp.Array


def test_pandas_takes_arrays():
    x = xp.asarray(A)
    frame = pd.DataFrame({"a": x[0], "b": x[1]})
    assert frame.equals(pd.DataFrame({"a": A[0], "b": A[1]}))
    assert (frame["a"] + x[1]).tolist() == (x[1] + frame["a"]).tolist() == [5, 3, -3]
    assert pd.DataFrame(x).shape == (2, 3)


@pytest.mark.parametrize("dtype", ["int64", "uint8", "float32", "Int64", "object"])
def test_pandas_finds_the_elements_of_an_array(dtype):
    assert pd.Series([10, 20, 30], dtype=dtype).isin(xp.asarray([20, 30])).tolist() == [False, True, True]


@pytest.mark.parametrize("table", [pd.Series([10, 20, 30]), pd.DataFrame({"a": [10, 20, 30]})])
def test_pandas_does_not_read_a_mask_as_positions(table):
    mask = xp.asarray([False, False, True])
    with pytest.raises(TypeError, match=r"to_numpy\(\)"):
        table.iloc[mask]
    assert table.iloc[mask.to_numpy()].index.tolist() == table.iloc[xp.asarray([2])].index.tolist() == [2]
    assert np.asarray(mask, dtype=np.intp).tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    "use",
    [
        "t.loc[:, m] = 0",
        "t.loc[m] = 0",
        "t.iloc[m, m] = 0",
        "t.iloc[i, i] = 0",
        "t.iloc[[0, 1], i] = 0",
        "t[0][m]",
        "t.loc[m]",
    ],
)
@pytest.mark.parametrize("labels", [[0, 1, 2], [True, False, True]])
def test_pandas_does_not_misread_an_index(use, labels):
    table = pd.DataFrame(np.ones((3, 3)), index=labels)
    with pytest.raises(TypeError, match=r"to_numpy\(\)"):
        exec(use, {"t": table, "m": xp.asarray([False, True, True]), "i": xp.asarray([0, 2])})
    assert table.to_numpy().tolist() == [[1] * 3] * 3


def test_pandas_writes_through_one_index_and_stores_a_mask():
    table, mask = pd.DataFrame(np.ones((2, 2))), xp.asarray([False, True])
    table.iloc[mask, 0] = 2
    table.iloc[:, xp.asarray([1])] = 3
    table["kept"] = mask
    assert table.to_numpy().tolist() == [[1, 3, False], [2, 3, True]]


def test_pandas_finds_nan_and_tracked_elements():
    x = xp.asarray([2, np.nan])
    for values in (x, x.copy().requires_grad_(), x[None]):
        assert pd.Series([1, 2, np.nan]).isin(values).tolist() == [False, True, True]


def test_only_an_untracked_scalar_has_a_hash():
    assert set(xp.asarray([1, 2, 1])) == {1, 2}
    for x in (xp.ones(1), xp.ones(()), xp.sum(xp.ones(2).requires_grad_()), xp.sum(xp.ones(2, device="meta"))):
        with pytest.raises(TypeError, match="unhashable"):
            hash(x)


def test_to_numpy_shares_memory_unless_asked():
    x = xp.zeros(2)
    x.to_numpy()[0] = 1
    x.to_numpy(copy=True)[1] = 1
    assert x.tolist() == [1, 0]
    assert x.to_numpy("f4").dtype == np.float32
    with pytest.raises(BufferError, match="detach"):
        x.requires_grad_().to_numpy()


@pytest.mark.parametrize("values", [0j, [0j], [1j], [0j, 0j]])
@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_a_cast_from_complex_does_not_depend_on_the_values(values, device):
    z = xp.asarray(values, device=device)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", np.exceptions.ComplexWarning)
        for each in (z, z[None][:0]):
            with pytest.raises(TypeError, match="imaginary"):
                each.astype(float)


def test_a_cast_from_complex_to_bool_reads_both_parts():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", np.exceptions.ComplexWarning)
        assert xp.asarray([1j, 0]).astype(bool).tolist() == [True, False]


@pytest.mark.unsanitized
def test_numpy_knows_the_kind_of_a_dtype_though_imported_last(python):
    code = """
import sys, arrayx as xp
xp.compile(xp.grad(xp.sum))(xp.ones(2))
early = {xp.float32: "numpy" in sys.modules}
import numpy as np
print(early[xp.float32], all(np.isdtype(t, "real floating") for t in (xp.float16, xp.float32, xp.float64)))
"""
    assert python("-c", code) == "False True"


def test_a_dtype_is_found_among_names_and_by_numpy():
    assert xp.float32 in {"float32", "float64"}
    for kind in ("real floating", np.float32, xp.float32, ("bool", xp.float32)):
        assert np.isdtype(xp.float32, kind)
        assert not np.isdtype(xp.int32, kind)


def test_the_habits_that_libraries_rely_on():
    small = xp.ones([2], dtype=xp.int32)
    small += xp.arange(2)
    assert (small.dtype, small.tolist()) == (xp.int32, [1, 2])
    assert xp.clip(small, 5, 0).tolist() == [0, 0]
    assert xp.var(small, ddof=1) == xp.var(small, correction=1) == 0.5
    assert (xp.arcsin, xp.power, xp.absolute) == (xp.asin, xp.pow, xp.abs)
    assert (xp.asarray(A).item(4), xp.asarray(A).item(1, 2)) == (5, -6)


def test_bytes_go_both_ways():
    assert xp.asarray(A).T.tobytes() == A.T.tobytes()
    assert xp.asarray(A).tobytes("F") == A.tobytes("F")
    data = bytearray(A.tobytes())
    x = xp.frombuffer(data, count=2, offset=8)
    x[0] = 9
    assert (x.tolist(), np.frombuffer(data)[1]) == ([9, 3], 9)
    with pytest.raises(ValueError, match="whole number"):
        xp.frombuffer(b"abc", xp.int16)


def test_writes_through_a_real_view_are_differentiated():
    def f(x):
        z = xp.zeros((2, 2), dtype=xp.complex128)
        reals = z.view(xp.float64)
        reals[:, 1:] = x
        return xp.sum(xp.abs(z * z)) + xp.real(xp.sum(reals.view(xp.complex128) * 1j))

    assert xp.autograd.gradcheck(f, (xp.asarray(A),), check_forward_ad=True)
    batch = xp.stack([xp.asarray(A), xp.asarray(2 * A)])
    np.testing.assert_allclose(xp.vmap(xp.grad(f))(batch)[1], xp.grad(f)(batch[1]))


def test_delete_drops_the_memory_and_spares_views_and_exports():
    before = xp.memory_stats()["live_bytes"]
    x, kept = xp.ones(100_000), xp.arange(3.0)
    view, export = kept[1:], np.asarray(kept)
    for each in (x, x, kept):
        each.delete()
    assert xp.memory_stats()["live_bytes"] - before < 1000
    assert (view.tolist(), export.tolist()) == ([1, 2], [0, 1, 2])
    assert repr(kept) == "Array(<deleted>, shape=(3,), dtype=float64)"
    for use in (
        xp.sum,
        np.asarray,
        xp.Array.tolist,
        xp.Array.detach,
        lambda x: x[0],
        lambda x: xp.stack([x]),
        lambda x: 1 + x,
    ):
        with pytest.raises(RuntimeError, match="deleted"):
            use(kept)


def test_a_graph_keeps_what_was_deleted():
    x, constant = xp.ones(2).requires_grad_(), xp.full(2, 3.0)
    y = xp.exp(x * 0) * constant * x
    loss = xp.sum(y)
    constant.delete()
    y.delete()
    loss.backward()
    assert x.grad.tolist() == [3, 3]


@pytest.mark.parametrize("other", [Fraction(1, 2), deque([0.5, 2]), array("d", [0.5, 2])])
def test_equality_with_other_numbers_and_sequences_is_elementwise(other):
    x = xp.asarray([0.5, 1.0])
    assert ((x == other).tolist(), (x != other).tolist()) == ([True, False], [False, True])
