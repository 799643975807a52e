"""How devices are named, chosen and mixed, and what `meta` holds."""

import threading

import numpy as np
import pytest

import arrayx as xp


def test_a_device_equals_each_of_its_spellings():
    device = xp.ones(1).device
    assert device == "cpu" == xp.Device("cpu:0")
    assert device is xp.Device(device)
    assert device not in ("cpu:1", "meta", "nonsense", 0)
    assert {"cpu:1": 1}[xp.Device("cpu:1")]
    assert (str(device), repr(device), device.type, device.index) == ("cpu", "Device('cpu')", "cpu", 0)


def test_what_is_available():
    assert [xp.device_available(name) for name in ("cpu:1", "meta", "cpu:2", "tpu", "")] == [True] * 2 + [False] * 3
    assert [xp.device_count(), xp.device_count("meta"), xp.device_count("tpu")] == [2, 1, 0]
    assert xp.__array_namespace_info__().devices()[:2] == ("cpu", "cpu:1")


@pytest.mark.parametrize(
    "name, message",
    [
        *((name, "not available.*'cpu', 'cpu:1', 'meta'") for name in ("cuda:99", "mps", "gpu:99", "cpu:2")),
        *((name, "Did you mean 'cpu'") for name in ("cpuu", "CPU", "cup")),
        ("mtea", "Did you mean 'meta'"),
        ("cpu:-1", "unknown device"),
    ],
)
def test_a_missing_device_is_explained(name, message):
    for attempt in (xp.Device, xp.set_default_device, xp.ones(1).to_device, lambda d: xp.zeros(1, device=d)):
        with pytest.raises(ValueError, match=message):
            attempt(name)


def test_a_device_must_be_a_string():
    with pytest.raises(TypeError, match="'cpu'"):
        xp.zeros(1, device=0)


MIXING = {
    "add": lambda a, b: a + b,
    "in place": lambda a, b: a.__iadd__(b),
    "where": lambda a, b: xp.where(a > 0, 1.0, b),
    "concat": lambda a, b: xp.concat([a, a, b]),
    "matmul": lambda a, b: a @ b,
    "index": lambda a, b: a[xp.astype(b, xp.int64)],
    "mask": lambda a, b: a[b > 0, None],
    "assign": lambda a, b: a.__setitem__(..., b),
    "list": lambda a, b: xp.asarray([a, b]),
    **{name: getattr(xp, name) for name in ("broadcast_arrays", "meshgrid", "isin", "searchsorted", "clip", "vecdot")},
}


@pytest.mark.parametrize("other", ["cpu:1", "meta"])
@pytest.mark.parametrize("mix", MIXING.values(), ids=MIXING)
def test_mixing_devices_names_both(mix, other):
    with pytest.raises(ValueError, match=f"'cpu' and '{other}'|'{other}' and 'cpu'"):
        mix(xp.ones(2), xp.ones(2, device=other))


def test_python_data_joins_an_array_and_numpy_data_is_on_the_cpu():
    x = xp.ones(2, device="cpu:1")
    assert (xp.add(x, [1, 2])).device == (x * np.float32(2)).device == x[np.array([0])].device == "cpu:1"
    with pytest.raises(ValueError, match="different devices"):
        x + np.ones(2)


def test_to_device_copies():
    x = xp.arange(3)
    moved = x.to_device("cpu:1")
    moved[0] = 9
    assert (moved.device, moved.tolist(), x.tolist()) == ("cpu:1", [9, 1, 2], [0, 1, 2])
    assert x.to_device("cpu") is x


def test_the_default_device_nests_and_is_restored():
    xp.set_default_device("cpu:1")
    with pytest.raises(KeyError), xp.default_device("meta"):
        with xp.default_device("cpu") as device:
            assert xp.ones(1).device == device == "cpu"
        assert xp.asarray([1]).device == xp.__array_namespace_info__().default_device() == "meta"
        raise KeyError
    assert xp.get_default_device() == xp.asarray(np.ones(1)).device == "cpu:1"


def test_a_block_does_not_reach_other_threads():
    seen, entered = [], threading.Event()
    thread = threading.Thread(target=lambda: (entered.wait(), seen.append(xp.ones(1).device)))
    thread.start()
    with xp.default_device("meta"):
        entered.set()
        thread.join()
    assert seen == ["cpu"]


def test_meta_takes_no_memory_and_has_no_values():
    before = xp.memory_stats()["live_bytes"]
    x = xp.ones((10**6, 10**6), dtype=xp.float32, device="meta")
    y = xp.linalg.svd(xp.exp(x) @ x.T).S
    assert (y.shape, y.dtype, xp.memory_stats()["live_bytes"]) == ((10**6,), xp.float32, before)
    for attempt in (xp.nonzero, xp.unique_values, lambda y: bool(y[0]), lambda y: y.to_device("cpu")):
        with pytest.raises(ValueError, match="meta"):
            attempt(y)


def test_the_environment_sets_devices(python):
    show = "import arrayx as xp; print(xp.ones(1).device, xp.device_count())"
    assert python("-c", show) == "cpu 1"
    assert python("-c", show, ARRAYX_DEVICE="cpu:2", ARRAYX_CPU_DEVICES="3") == "cpu:2 3"
    assert "ARRAYX_DEVICE: device 'tpu' is not available" in python("-c", show, ARRAYX_DEVICE="tpu", fails=True)
    assert "ARRAYX_CPU_DEVICES must be" in python("-c", show, ARRAYX_CPU_DEVICES="two", fails=True)


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_a_range_must_start_within_its_dtype(device):
    with pytest.raises(OverflowError):
        xp.arange(-3, 3, dtype=xp.uint8, device=device)
