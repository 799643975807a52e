"""Arrays, results and functions come back from pickles, also from those of earlier releases."""

import inspect
import pickle
import pkgutil
from pathlib import Path

import numpy as np
import public_api
import pytest
from records import Draw

import arrayx as xp

DATA = Path(__file__).parents[1] / "data"


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_any_array_comes_back_whole_and_writable(protocol):
    for seed in range(100):
        source = Draw("pickle", seed).array()
        source.flags.writeable = seed % 2 == 0
        back = pickle.loads(pickle.dumps(xp.asarray(source, device="cpu:1"), protocol))
        np.testing.assert_array_equal(np.asarray(back), source, strict=True)
        assert back.device == "cpu:1"
        assert np.asarray(back).flags.writeable


def test_a_view_saves_only_its_own_elements():
    assert len(pickle.dumps(xp.zeros(100_000)[:2])) < 200


def test_protocol_5_hands_over_the_memory_itself():
    x, buffers = xp.arange(10_000), []
    data = pickle.dumps(x, 5, buffer_callback=buffers.append)
    assert len(data) < 200
    assert np.shares_memory(pickle.loads(data, buffers=buffers), x)


def test_exceptions_come_back():
    with pytest.raises(xp.linalg.LinAlgError) as caught:
        xp.linalg.inv(xp.zeros((2, 2)))
    back = pickle.loads(pickle.dumps(caught.value))
    assert (type(back), back.args) == (xp.linalg.LinAlgError, caught.value.args)


def test_a_damaged_pickle_is_refused():
    restore, (data, *rest) = xp.ones(3).__reduce_ex__(4)
    with pytest.raises(ValueError, match="damaged"):
        restore(data[:-1], *rest)


def test_a_saved_file_of_version_1_opens():
    saved = pickle.loads((DATA / "arrays_v1.pickle").read_bytes())
    assert (saved["dtype"], saved["device"]) == (xp.bfloat16, xp.Device("cpu"))
    assert (saved["meta"].device, saved["meta"].shape) == ("meta", (2, 3))
    assert len(saved["arrays"]) == 15
    for name, x in saved["arrays"].items():
        assert x.dtype is getattr(xp, name)
        assert x.tolist() == ([[False, True], [True, True]] if name == "bool" else [[0, 2], [1, 3]])


def test_a_leaf_of_the_tape_stays_one():
    fresh = pickle.dumps(xp.asarray([1.0, 2.0]).requires_grad_())
    for data in (fresh, (DATA / "leaf_v1.pickle").read_bytes()):
        x = pickle.loads(data)
        xp.sum(x * x).backward()
        assert x.grad.tolist() == [2, 4]


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
def test_a_dense_array_is_handed_over_without_a_copy_in_any_order_of_its_axes(axes):
    x, buffers = xp.permute_dims(xp.arange(24).reshape(2, 3, 4), axes), []
    y = pickle.loads(pickle.dumps(x, 5, buffer_callback=buffers.append), buffers=buffers)
    assert y.tolist() == x.tolist()
    y[1, 0, 1] = -1
    assert x[1, 0, 1] == -1


def test_a_saved_transposed_array_of_version_1_opens():
    saved = pickle.loads((DATA / "permuted_v1.pickle").read_bytes())
    assert saved.tolist() == [[0, 3], [1, 4], [2, 5]]


def test_saved_results_open():
    """A pickle names the module that defines each result's class."""
    saved = pickle.loads((DATA / "results_v1.pickle").read_bytes())
    x = xp.asarray([[2.0, 0.0], [0.0, 1.0]])
    for name, result in saved.items():
        fresh = (getattr(xp.linalg, name, None) or getattr(xp, name))(*([x, 1] if name == "top_k" else [x]))
        assert type(result) is type(fresh)
        xp.testing.assert_close(tuple(result), tuple(fresh))
    assert len(saved) == 9


def test_saved_functions_open():
    """The file has one from each private module that had any."""
    saved = pickle.loads((DATA / "functions_v1.pickle").read_bytes())
    assert all(function is pkgutil.resolve_name(name) for name, function in saved.items())
    assert len(saved) > 40


@pytest.mark.parametrize("module", public_api.public_modules(), ids=lambda module: module.__name__)
def test_a_pickle_of_a_public_function_names_a_public_module(module):
    for name in module.__all__:
        if inspect.isfunction(function := getattr(module, name)):
            assert pickle.loads(data := pickle.dumps(function, 0)) is function
            assert b"._" not in data, name
