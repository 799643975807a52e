"""What `save` writes, `load` and other libraries read; and the other way round."""

import collections
import gzip
import io
import math
import os
import stat
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import arrayx as xp
from arrayx._dtypes import ALL

DATA = Path(__file__).parent / "data"
FORMATS = ("safetensors", "npy", "npz")
NUMPY_DTYPES = [dtype for dtype in ALL if dtype is not xp.bfloat16]


def random_bits(dtype, shape=(4, 6)):
    raw = np.random.default_rng(0).integers(0, 2 if dtype is xp.bool else 256, math.prod(shape) * dtype.itemsize)
    return xp.reshape(xp.ops.bitcast(xp.asarray(raw, dtype=xp.uint8), dtype), shape)


def layouts(dtype):
    x = random_bits(dtype)
    return [x, x.T, x[::-1, 1::2], x[:, 0], x[2, 3], x[:0], x[1:3], xp.broadcast_to(x[0], (2, 6))]


def assert_same(actual, expected):
    assert type(actual) is type(expected)
    if isinstance(expected, xp.Array):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        bits = [xp.ops.bitcast(xp.reshape(x, (-1,), copy=True), xp.uint8).tolist() for x in (actual, expected)]
        assert bits[0] == bits[1]
    elif isinstance(expected, dict):
        assert_same(list(actual.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    else:
        assert repr(actual) == repr(expected)


def held(format, x):
    return {"x": x} if format == "npz" else x


def round_trip(value, format="safetensors", **options):
    file = io.BytesIO()
    xp.save(file, value, format=format)
    file.seek(0)
    return xp.load(file, **options)


def version_1_state():
    """What tests/data/state_v1.safetensors holds. Neither may change."""
    tied = xp.asarray([[1.5, -2.0], [0.25, 8.0]], dtype=xp.bfloat16)
    return {
        "model": {"embedding": tied, "head": tied, "phase": xp.asarray([1 + 2j], dtype=xp.complex128)},
        "optimizer": {0: (xp.asarray(7), xp.zeros((0, 3), dtype=xp.float32)), "0": [xp.asarray([True, False])]},
        "numbers": [True, 1, 1.0, -0.0, 0.1, -(2**70), math.nan, -math.inf, complex(math.inf, -1)],
        "others": (None, "naïve", b"\0\xff", xp.float16, {}, [], ()),
    }


@pytest.mark.parametrize("format", FORMATS)
def test_every_dtype_and_layout_comes_back_bit_for_bit_and_writable(format):
    for dtype in ALL if format == "safetensors" else NUMPY_DTYPES:
        for x in layouts(dtype):
            back = round_trip(held(format, x), format)
            assert_same(back, held(format, x))
            (back["x"] if format == "npz" else back)[...] = x


def test_a_nested_state_keeps_its_structure_and_types():
    assert_same(round_trip(version_1_state()), version_1_state())


def test_awkward_keys_come_back():
    keys = ["a.b", "a.b#2", "__metadata__", "", "\udc80", "1", 1, "array"]
    state = {"a": {"b": xp.asarray(-1)}} | {key: xp.asarray(i) for i, key in enumerate(keys)}
    assert_same(round_trip(state), state)


def test_subclasses_and_numpy_values_come_back_as_plain_ones():
    pair = collections.namedtuple("pair", "a b")(np.float32(0.5), np.arange(4, dtype=">i2")[::2])
    back = round_trip(collections.OrderedDict({np.int64(3): pair}))
    assert_same(back, {3: (0.5, xp.asarray([0, 2], dtype=xp.int16))})


def test_tied_arrays_stay_tied_and_views_keep_their_values():
    w = random_bits(xp.float32)
    for state, first, second in [({"a": w, "b": w, "c": w.T}, "a", "b"), ([w, w, w[1:]], 0, 1)]:
        back = round_trip(state)
        assert_same(back, state)
        assert back[first] is back[second]


def test_the_safetensors_library_reads_a_flat_dict_by_its_keys(tmp_path):
    w = xp.reshape(xp.arange(6.0), (2, 3))
    state = {"layer.weight": w, "tied": w, "transposed": w.T}
    xp.save(tmp_path / "a.safetensors", state)
    with safetensors.safe_open(tmp_path / "a.safetensors", "numpy") as file:
        assert file.metadata()["arrayx.format_version"] == "1"
        assert {key: file.get_tensor(key).tolist() for key in state} == {key: x.tolist() for key, x in state.items()}
        assert sorted(file.keys()) == sorted(state)


def test_numpy_reads_our_files(tmp_path):
    arrays = {f"{dtype}/{i}": x for dtype in NUMPY_DTYPES for i, x in enumerate(layouts(dtype))}
    xp.save(tmp_path / "a.npz", arrays)
    with np.load(tmp_path / "a.npz") as archive:
        assert_same({key: xp.asarray(x) for key, x in archive.items()}, arrays)
    xp.save(tmp_path / "a.npy", xp.eye(2))
    assert np.load(tmp_path / "a.npy", mmap_mode="r").tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_numpys_files_load_in_any_order(version):
    for dtype in NUMPY_DTYPES:
        x = random_bits(dtype, (2, 3, 4))
        swapped = np.asarray(x).byteswap().view(np.dtype(dtype.name).newbyteorder())
        for source in (np.asarray(x), np.asfortranarray(x), swapped, np.asfortranarray(swapped)):
            file = io.BytesIO()
            np.lib.format.write_array(file, source, version)
            assert_same(xp.load(io.BytesIO(file.getvalue())), x)


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
def test_numpys_archives_load(write, tmp_path):
    large = np.arange(600_000)  # more than one chunk
    write(tmp_path / "a.npz", np.float32(2), large=large, empty=np.zeros((0, 2)))
    back = xp.load(tmp_path / "a.npz")
    assert np.array_equal(np.asarray(back.pop("large")), large)
    assert_same(back, {"empty": xp.zeros((0, 2)), "arr_0": xp.asarray(2, dtype=xp.float32)})
    assert np.array_equal(np.asarray(round_trip(large, "npy")), large)


def test_a_header_from_python_2_loads():
    header = b"{'shape': (1L, 2L), 'descr': '|b1', 'fortran_order': False}\n"
    file = io.BytesIO(b"\x93NUMPY\x01\x00" + bytes([len(header), 0]) + header + b"\x00\x07")
    assert_same(xp.load(file), xp.asarray([[False, True]]))


def test_a_file_from_pytorch_loads_as_a_flat_dict():
    expected = {
        "half": xp.asarray([1.5, -2.0], dtype=xp.bfloat16),
        "layer.weight": xp.reshape(xp.arange(6, dtype=xp.float32), (2, 3)),
        "mask": xp.asarray([True, False]),
        "phase": xp.asarray([1 + 2j], dtype=xp.complex64),
        "step": xp.asarray(7),
    }
    assert_same(dict(sorted(xp.load(DATA / "pytorch.safetensors").items())), expected)


def test_files_of_version_1_still_open():
    state = xp.load(DATA / "state_v1.safetensors")
    assert_same(state, version_1_state())
    assert state["model"]["embedding"] is state["model"]["head"]
    x = xp.asarray([[1, 2, 3], [4, 5, 6]], dtype=xp.int16)
    assert_same(xp.load(DATA / "array_v1.npy"), x)
    assert_same(xp.load(DATA / "arrays_v1.npz"), {"x": x, "y": xp.asarray(0.5)})


@pytest.mark.parametrize("format", FORMATS)
def test_arrays_load_on_the_given_device_or_the_default(format):
    def device_of(**options):
        back = round_trip(held(format, xp.ones(2, device="cpu:1")), format, **options)
        return (back["x"] if format == "npz" else back).device

    assert [device_of(), device_of(device="cpu:1"), device_of(device="meta")] == ["cpu", "cpu:1", "meta"]
    with xp.default_device("cpu:1"):
        assert device_of() == "cpu:1"


@pytest.mark.parametrize("format", ["safetensors", "npy"])
def test_a_parameter_saves_its_values_and_can_train_again(format):
    back = round_trip(xp.asarray([1.0, 2.0]).requires_grad_(), format)
    assert not back.requires_grad
    xp.sum(back.requires_grad_() ** 2).backward()
    assert back.grad.tolist() == [2, 4]
    assert xp.grad(lambda x: xp.sum(x * round_trip(x, format)))(xp.asarray([3.0])).tolist() == [3]


@pytest.mark.parametrize("format", FORMATS)
def test_arrays_without_values_are_refused(format):
    with pytest.raises(ValueError, match=r"^save: .* is on 'meta'"):
        round_trip(held(format, xp.ones(2, device="meta")), format)
    with pytest.raises(ValueError, match="under vmap"):
        xp.vmap(lambda x: round_trip(held(format, x), format))(xp.ones((2, 2)))


@pytest.mark.parametrize(
    ("format", "value", "message"),
    [
        ("npy", xp.ones(1, dtype=xp.bfloat16), "bfloat16"),
        ("npz", {"a": xp.ones(1), "b": xp.ones(1, dtype=xp.bfloat16)}, r"value\['b'\] is bfloat16"),
        ("npy", {}, "must be an array"),
        ("npz", xp.ones(1), "dict of arrays"),
        ("npz", {0: xp.ones(1)}, "keys"),
        ("npz", {"a\0": xp.ones(1)}, "cannot be a name"),
        ("safetensors", {"a": [{1}]}, r"value\['a'\]\[0\] is of type set"),
        ("safetensors", {1.5: 0}, "key 1.5"),
        ("safetensors", [np.datetime64(1, "ns")], r"value\[0\] has the dtype datetime64"),
        ("pickle", 1, "format must be"),
    ],
)
def test_what_a_format_cannot_hold_is_refused_before_anything_is_written(format, value, message):
    file = io.BytesIO()
    with pytest.raises((TypeError, ValueError), match=message):
        xp.save(file, value, format=format)
    assert not file.getvalue()


def test_a_state_that_contains_itself_is_refused():
    state = []
    state.append(state)
    with pytest.raises(ValueError, match="contains itself"):
        round_trip(state)


def test_the_format_comes_from_the_name_or_the_keyword(tmp_path):
    x = xp.ones(2)
    with open(tmp_path / "a.NPY", "wb", buffering=0) as file:
        xp.save(file, x)
    assert_same(xp.load(os.fsencode(tmp_path / "a.NPY")), x)
    with open(tmp_path / "b", "wb") as file:
        xp.save(file, x)
    assert_same(xp.load(tmp_path / "b", format="safetensors"), x)
    with pytest.raises(ValueError, match="no known extension"):
        xp.save(tmp_path / "c.pt", x)
    with pytest.raises(ValueError, match="contradicts"):
        xp.save(tmp_path / "c.npy", x, format="npz")
    with pytest.raises(TypeError, match="text mode"):
        xp.load(io.StringIO())
    with pytest.raises(TypeError, match="first argument"):
        xp.save(x, "a.npy")


def test_arrays_in_one_open_file_load_in_turn(tmp_path):
    with gzip.open(tmp_path / "a.gz", "wb") as file:
        for n in (1, 2):
            xp.save(file, xp.arange(n), format="npy")
    with gzip.open(tmp_path / "a.gz") as file:
        assert [xp.load(file).tolist(), xp.load(file).tolist()] == [[0], [0, 1]]


@pytest.mark.parametrize("format", FORMATS)
def test_a_pipe_is_written_and_read_and_stays_a_pipe(format, tmp_path):
    path = tmp_path / f"pipe.{format}"
    os.mkfifo(path)
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        xp.save(path, held(format, xp.eye(2)))
        assert_same(xp.load(reader), held(format, xp.eye(2)))
    assert path.is_fifo()


def test_a_save_follows_a_link_and_keeps_the_permissions(tmp_path):
    target, link, plain = tmp_path / "a.npy", tmp_path / "latest.npy", tmp_path / "plain"
    link.symlink_to("a.npy")
    plain.touch()
    xp.save(link, xp.zeros(1))
    assert target.stat().st_mode == plain.stat().st_mode
    target.chmod(0o640)
    xp.save(link, xp.ones(1))
    assert link.is_symlink()
    assert (xp.load(target).tolist(), stat.S_IMODE(target.stat().st_mode)) == ([1], 0o640)


def test_the_data_is_on_disk_before_it_replaces_the_old_file(tmp_path, monkeypatch):
    path, seen = tmp_path / "a.npy", []
    monkeypatch.setattr(os, "fsync", lambda descriptor: seen.append((path.exists(), os.fstat(descriptor).st_size)))
    xp.save(path, xp.ones(2))
    assert seen[0] == (False, path.stat().st_size)
    assert seen[1][0]


@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.parametrize("format", FORMATS)
def test_a_full_disk_or_a_kill_leaves_the_old_file_whole(format, killed, tmp_path, python):
    path = tmp_path / f"a.{format}"
    xp.save(path, held(format, xp.ones(2)))
    script = f"""
import resource, signal, sys, arrayx
signal.signal(signal.SIGXFSZ, signal.{"SIG_DFL" if killed else "SIG_IGN"})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
x = arrayx.zeros(10_000)
arrayx.save(sys.argv[1], {"{'x': x}" if format == "npz" else "x"})
"""
    message = python("-B", "-c", script, path, fails=True)
    assert_same(xp.load(path), held(format, xp.ones(2)))
    if not killed:
        assert message.endswith(f"File too large: {str(path)!r}")
        assert list(tmp_path.iterdir()) == [path]


def test_a_missing_folder_is_reported_with_the_given_path(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"missing/a\.npy'"):
        xp.save(tmp_path / "missing" / "a.npy", xp.ones(1))


def test_the_formats_load_on_first_use_and_need_no_numpy(python, tmp_path):
    script = """
import sys
sys.modules["numpy"] = None
before = set(sys.modules)
import arrayx
assert not {"json", "zipfile", "safetensors", "ctypes"} & (set(sys.modules) - before)
x = arrayx.eye(2)
for name, value in [("a.npy", x), ("a.npz", {"x": x}), ("a.safetensors", [x, 1])]:
    arrayx.save(f"{sys.argv[1]}/{name}", value)
    arrayx.testing.assert_close(arrayx.load(f"{sys.argv[1]}/{name}"), value)
"""
    python("-c", script, tmp_path)
