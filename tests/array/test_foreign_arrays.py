"""Other libraries' arrays whose memory is not all of their meaning: masks, missing values and lazy signs."""

import io

import dask.array as da
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch

import arrayx as xp
from arrayx import data

MASKED = np.ma.masked_equal([1.0, -999, 2], -999)


def written(key, value, dtype=None):
    x = xp.zeros(3, dtype=dtype)
    x[key] = value
    return x


ROUTES = """
xp.asarray(m); xp.mean(m); xp.from_dlpack(m); xp.frombuffer(m); xp.asarray([m, m]); xp.asarray([1.0, np.ma.masked])
xp.asarray(m.astype(object), dtype=float); xp.asarray(da.from_array(m)); x * m; x < m; x @ m; x.__iadd__(m)
xp.where(x > 0, m, 0); xp.concat([x, m]); x[i]; x[[i, i]]; xp.take(x, i); x.sum(where=m > 0); written(..., m)
written(0, np.ma.masked); written(i, 1); xp.full(2, np.ma.masked); xp.pad(x, 1, constant_values=np.ma.masked)
np.add(x, [m]); xp.save(io.BytesIO(), {"m": m}); data.default_collate([m, m]); data.default_convert(m)
xp.grad(xp.sum)(m); xp.vmap(xp.sum)(m); xp.compile(xp.sum)(m)
"""


@pytest.mark.parametrize("call", [call.strip() for line in ROUTES.split("\n") for call in line.split(";") if call])
def test_masked_elements_are_refused(call):
    names = {"xp": xp, "np": np, "da": da, "data": data, "io": io, "written": written}
    with pytest.raises(ValueError, match=r"masked elements.*filled"):
        eval(call, names | {"x": xp.ones(3), "m": MASKED, "i": np.ma.masked_equal([0, 1, 2], 1)})


def test_a_mask_is_kept_where_numpy_does_the_work():
    x = xp.ones(3)
    assert (MASKED * x).tolist() == np.multiply(x, MASKED).tolist() == [1, None, 2]


def test_a_masked_array_with_nothing_masked_is_its_data():
    for whole in (np.ma.array([1.0, 2]), np.ma.masked_equal([1.0, 2], 0), np.ma.array([1.0, 2], mask=[0, 0])):
        assert xp.asarray([whole, whole]).tolist() == [(xp.ones(2) * whole).tolist()] * 2 == [[1, 2]] * 2


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_star_beside_a_numpy_matrix_is_refused():
    x, matrix = xp.eye(2), np.matrix([[1.0, 2], [3, 4]])
    for product in (lambda: x * matrix, lambda: matrix * x):
        with pytest.raises(TypeError, match="use @"):
            product()
    assert (x @ matrix).tolist() == xp.asarray(matrix).tolist() == matrix.tolist()


def test_a_subclass_with_its_own_arithmetic_answers_operators():
    class Metres(np.ndarray):
        def __array_ufunc__(self, ufunc, method, *inputs):
            return ufunc(*map(np.asarray, inputs)).view(Metres)

    product = xp.full(2, 3.0) * np.ones(2).view(Metres)
    assert (type(product), product.tolist()) == (Metres, [3, 3])


@pytest.mark.parametrize("take", [xp.asarray, xp.from_dlpack, lambda t: xp.asarray([t])[0], lambda t: xp.add(t, 0)])
def test_lazy_signs_of_pytorch_are_applied(take):
    conjugate = torch.tensor([1 + 2j]).conj()
    assert (take(conjugate).tolist(), take(conjugate.imag).tolist()) == ([1 - 2j], [-2])


def test_a_lazy_sign_needs_a_copy():
    with pytest.raises(ValueError, match="copy=None"):
        xp.asarray(torch.tensor([1 + 2j]).conj().imag, copy=False)


def test_a_tensor_without_memory_is_refused():
    with pytest.raises(BufferError, match="no memory"):
        xp.from_dlpack(torch._efficientzerotensor(2))


def test_what_dlpack_refuses_goes_through_numpy():
    flags = pa.array([True, False, True])
    assert xp.asarray(flags).tolist() == [True, False, True]
    assert xp.arange(3)[flags].tolist() == [0, 2]
    assert xp.asarray(pa.array([5, 7, 5]).dictionary_encode()).tolist() == [5, 7, 5]
    with pytest.raises(ValueError, match="copy"):
        xp.asarray(flags, copy=False)


@pytest.mark.parametrize(
    "column",
    [
        pa.array([1, None, 3]),
        pa.chunked_array([[1], [None, 3]]),
        pa.chunked_array([[1], [None, 3]]).dictionary_encode(),
        pd.array([1, None, 3]),
        pd.Categorical([1, None, 3]),
    ],
    ids=lambda column: type(column).__name__,
)
def test_a_missing_number_is_nan_or_refused(column):
    np.testing.assert_array_equal(xp.asarray(column), [1, np.nan, 3])
    for attempt in (lambda: xp.asarray(column, dtype=xp.int64), lambda: written(..., column, xp.int8)):
        with pytest.raises(ValueError, match="missing values"):
            attempt()


@pytest.mark.parametrize("column", [pa.array([True, None]), pd.array([True, None])], ids=["arrow", "pandas"])
@pytest.mark.parametrize("dtype", [None, xp.bool])
def test_a_missing_boolean_is_refused(column, dtype):
    with pytest.raises(TypeError):
        xp.asarray(column, dtype=dtype)


def test_a_column_of_objects_converts_on_request():
    assert xp.asarray(pd.Series([1, 2], dtype=object), dtype=xp.float32).tolist() == [1, 2]
