"""What `save` writes, `load` and other libraries read; and the other way round."""

import collections
import gzip
import io
import json
import math
import os
import stat
import zipfile

import numpy as np
import pytest
import safetensors.numpy
import scipy.sparse
from saving import DATA, Trickle, assert_same, saved, version_1_state

import arrayx as xp
from arrayx._dtypes import ALL

FORMATS = ("safetensors", "npy", "npz")
NUMPY_DTYPES = [dtype for dtype in ALL if dtype is not xp.bfloat16]


def random_bits(dtype, shape=(4, 6)):
    raw = np.random.default_rng(0).integers(0, 2 if dtype is xp.bool else 256, math.prod(shape) * dtype.itemsize)
    return xp.reshape(xp.ops.bitcast(xp.asarray(raw, dtype=xp.uint8), dtype), shape)


def layouts(dtype):
    x = random_bits(dtype)
    return [x, x.T, x[::-1, 1::2], x[:, 0], x[2, 3], x[:0], x[1:3], xp.broadcast_to(x[0], (2, 6))]


def held(format, x):
    return {"x": x} if format == "npz" else x


def round_trip(value, format="safetensors", **options):
    return xp.load(io.BytesIO(saved(value, format)), **options)


@pytest.mark.parametrize("format", FORMATS)
def test_every_dtype_and_layout_comes_back_bit_for_bit_and_writable(format):
    for dtype in ALL if format == "safetensors" else NUMPY_DTYPES:
        for x in layouts(dtype):
            back = round_trip(held(format, x), format)
            assert_same(back, held(format, x))
            (back["x"] if format == "npz" else back)[...] = x


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("shape", [(300_001,), (3, 150_000), (2, 300, 500), (70_000, 3)])
def test_an_array_of_several_pieces_comes_back_in_any_layout(format, shape):
    values = np.arange(float(math.prod(shape))).reshape(shape)
    for source in (values, values.T, values[::-1], values.astype(">f8"), values % 3 == 0):
        back = round_trip(held(format, source), format)
        assert np.array_equal(np.asarray(back["x"] if format == "npz" else back), source)
    np.save(file := io.BytesIO(), np.asfortranarray(values.astype(">f8")))
    assert np.array_equal(np.asarray(xp.load(io.BytesIO(file.getvalue()))), values)


def test_a_state_has_the_same_bytes_in_every_process():
    assert saved(version_1_state()) == (DATA / "state_v1_checksums.safetensors").read_bytes()


@pytest.mark.parametrize("format", FORMATS)
def test_the_bytes_depend_on_neither_the_layout_nor_the_destination(format, tmp_path):
    x = random_bits(xp.int32)
    content = saved(value := held(format, x), format)
    for same in (xp.asarray(np.asfortranarray(x)), xp.repeat(x, 2, axis=1)[:, ::2], np.asarray(x).astype(">i4")):
        assert saved(held(format, same), format) == content
    xp.save(path := tmp_path / f"a.{format}", value)
    with open(path, "ab") as file:
        xp.save(file, value)
    assert path.read_bytes() == content * 2
    with gzip.open(tmp_path / "a.gz", "wb") as file:
        xp.save(file, value, format=format)
    xp.save(pipe := Trickle(), value, format=format)
    assert gzip.decompress((tmp_path / "a.gz").read_bytes()) == pipe.content.getvalue() == content
    assert_same(xp.load(Trickle(content)), value)
    (file := io.BytesIO(b"before" + content)).seek(6)
    assert_same(xp.load(file), value)


def test_an_archive_has_no_time_in_it():
    with zipfile.ZipFile(io.BytesIO(saved({"x": xp.ones(1)}, "npz"))) as archive:
        assert archive.getinfo("x.npy").date_time == (1980, 1, 1, 0, 0, 0)


def test_each_tensor_is_aligned():
    content = saved({dtype.name: random_bits(dtype, (3,)) for dtype in ALL})
    start = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:start])
    assert all((start + header[dtype.name]["data_offsets"][0]) % min(dtype.itemsize, 8) == 0 for dtype in ALL)


@pytest.mark.parametrize("format", ["safetensors", "npz"])
def test_an_array_that_changes_during_a_save_is_reported(format):
    x = xp.zeros(300_000)

    class Meddling(io.BytesIO):
        def write(self, data):
            x[-1] = 1
            return super().write(data)

    with pytest.raises(RuntimeError, match="changed while it was being saved"):
        xp.save(Meddling(), {"x": x}, format=format)


@pytest.mark.unsanitized
@pytest.mark.parametrize("format", FORMATS)
def test_saving_copies_no_array_and_loading_holds_each_once(format, tmp_path, python):
    script = """
import subprocess, sys, numpy as np, arrayx as xp
from pressure import added_peak
path = sys.argv[1]
held = lambda x: x if path.endswith("npy") else {"x": x}
def measure(function):
    xp.empty_cache()
    return added_peak(function) >> 20
xp.save(path, held(xp.ones((2, 2)))), xp.load(path)
x = xp.ones((2048, 3072)).requires_grad_()  # 48 MiB
with open(path, "wb") as file:
    sources = x, x.T, xp.broadcast_to(x[0], x.shape), np.ones(x.shape, ">f8")
    print(max(measure(lambda: xp.save(file, held(source))) for source in sources))
print(measure(lambda: xp.save(path, held(x))))
with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as cat:
    print(measure(lambda: xp.load(path)) - 48, measure(lambda: xp.load(cat.stdout)) - 48)
if path.endswith("npz"):
    np.savez_compressed(path, np.zeros(x.shape, order="F"))
    print(measure(lambda: xp.load(path)) - 48)
"""
    assert max(map(int, python("-c", script, tmp_path / f"a.{format}").split())) < 16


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
        assert (file.metadata()["arrayx.format_version"], file.metadata()["format"]) == ("1", "pt")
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


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
def test_the_strings_of_an_archive_come_back_as_python_values(write):
    grid = np.array([f"é{i}" * (i % 3) for i in range(24)]).reshape(2, 3, 4)
    entries = {"a": "csr", "b": b"\0x", "c": "", "d": grid, "e": grid.T, "f": grid.astype(">U9"), "g": grid[:, :0]}
    write(file := io.BytesIO(), x=np.ones(1), **entries)
    expected = {key: np.asarray(value).tolist() for key, value in entries.items()}
    assert_same(xp.load(io.BytesIO(file.getvalue())), {"x": xp.ones(1)} | expected)


def test_a_sparse_matrix_of_scipy_is_loaded_and_saved_again(tmp_path):
    scipy.sparse.save_npz(path := tmp_path / "a.npz", scipy.sparse.csr_array(np.eye(2)))
    parts = xp.load(path)
    parts["data"] *= 3
    xp.save(path, parts)
    assert scipy.sparse.load_npz(path).toarray().tolist() == [[3, 0], [0, 3]]
    strings = {"a": "", "b": b"", "c": "na\0ïve", "d": b"\xff"}
    assert_same(round_trip(strings, "npz"), strings)


@pytest.mark.parametrize("wrap", [list, np.array, np.asfortranarray])
@pytest.mark.parametrize("names", [["cat", "", "naïve"], [[b"a", b"\0bc"], [b"", b"d"]]])
def test_an_archive_holds_lists_and_arrays_of_strings(names, wrap):
    xp.save(file := io.BytesIO(), {"names": wrap(names)}, format="npz")
    assert np.load(io.BytesIO(file.getvalue()))["names"].tolist() == names
    assert xp.load(io.BytesIO(file.getvalue())) == {"names": names}


@pytest.mark.parametrize(
    "names", [["a", 1], ["a", b"b"], [["a"], ["b", "c"]], [["a"], "b"], np.ma.array(["a"], mask=1)]
)
def test_an_archive_refuses_irregular_strings(names):
    with pytest.raises((TypeError, ValueError), match=r"must be an array|masked"):
        xp.save(io.BytesIO(), {"names": names}, format="npz")


@pytest.mark.parametrize(
    ("entry", "cause"),
    [(np.array([{}]), "object dtype"), (np.zeros(1, "i4,f4"), "structured"), (np.zeros(1, "M8[s]"), "M8")],
)
def test_an_entry_that_arrayx_cannot_hold_raises_only_when_it_is_used(entry, cause, tmp_path):
    np.savez(path := tmp_path / "a.npz", odd=entry, x=np.ones(1))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("notes.txt", "hello")
    back = xp.load(path)
    assert_same((list(back), back["x"], back["notes.txt"]), (["odd", "x", "notes.txt"], xp.ones(1), b"hello"))
    assert cause in repr(back["odd"])
    for use in (xp.asarray, np.asarray, bool, list, lambda odd: xp.add(back["x"], odd), lambda odd: saved([odd])):
        with pytest.raises(ValueError, match=f"not loaded: in entry 'odd.npy'.*{cause}"):
            use(back["odd"])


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


@pytest.mark.parametrize("name", ["state_v1", "state_v1_checksums"])
def test_files_of_version_1_still_open(name):
    state = xp.load(DATA / f"{name}.safetensors")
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
        ("npz", {"a": "b\0"}, "ends with a null"),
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
        xp.save(tmp_path / "c.h5", x)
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
    with gzip.open(tmp_path / "a.gz") as unzipped:
        for file in (unzipped, Trickle(gzip.decompress((tmp_path / "a.gz").read_bytes()))):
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
sys.modules["numpy"] = sys.modules["safetensors"] = None
before = set(sys.modules)
import arrayx
assert not {"json", "zipfile", "ctypes"} & (set(sys.modules) - before)
x = arrayx.eye(2)
for name, value in [("a.npy", x), ("a.npz", {"x": x}), ("a.safetensors", [x, 1])]:
    arrayx.save(f"{sys.argv[1]}/{name}", value)
    arrayx.testing.assert_close(arrayx.load(f"{sys.argv[1]}/{name}"), value)
"""
    python("-c", script, tmp_path)
