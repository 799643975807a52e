"""A damaged file gets a `ValueError` that names it and the cause."""

import io
import json
import pickle
import random
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest
from saving import DATA, Trickle, assert_same, saved

import arrayx as xp

SAMPLES = ["state_v1.safetensors", "state_v1_checksums.safetensors", "array_v1.npy", "arrays_v1.npz"]


def npy(shape="(1,)", descr="<f8", data=bytes(8)):
    header = f"{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}, }}\n".encode()
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header + data


def npz(content, name="x.npy", method=zipfile.ZIP_STORED, **claims):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        archive.writestr(name, content)
        for field, claim in claims.items():
            setattr(archive.getinfo(name), field, claim)
    return file.getvalue()


def tensors(dtype="U8", shape=(1,), end=1, data=b"\0", version=None, state='{"array":"x"}'):
    header = {"x": {"dtype": dtype, "shape": shape, "data_offsets": [0, end]}}
    if version is not None:
        header["__metadata__"] = {"arrayx.format_version": version, "arrayx.state": state}
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def from_numpy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


HUGE = npy(f"({2**37},)")
CASES = [
    ("npy", b"", "empty"),
    ("npy", b"a,b,c\n1,2,3\n4,5,6\n", "not a .safetensors, .npy, .npz, .pt or .gguf"),
    ("npy", pickle.dumps([1, 2]), "pickle"),
    ("npy", npz(npy()), "in the .npz format"),
    ("npy", HUGE, f"needs {2**40} bytes"),
    ("npy", npy(f"(0, {2**70})"), "shape"),
    ("npy", npy(f"(0, {2**62}, {2**62})"), "too big"),
    ("npy", npy(str((1,) * 65)), "shape"),
    ("npy", npy("(-1,)"), "header is corrupt"),
    ("npy", npy(data=bytes(16)), "more data"),
    ("npy", b"\x93NUMPY\x02\x00\xff\xff\xff\xff{", "claims a length"),
    ("npy", b"\x93NUMPY\x04\x00" + bytes(20), "version 4.0"),
    ("npy", from_numpy(np.array([{}])), "object dtype"),
    ("npy", from_numpy(np.array(["abc"])), "<U3"),
    ("npy", from_numpy(np.zeros(1, "i4,f4")), "structured"),
    ("npz", npy(), "in the .npy format"),
    ("npz", npz(HUGE), f"'x.npy'.* needs {2**40} bytes"),
    ("npz", npz(HUGE, file_size=2**41), f"claims {2**41} bytes"),
    ("npz", npz(HUGE, file_size=2**41, compress_size=2**41), f"claim {2**41} bytes"),
    ("npz", npz(HUGE, method=zipfile.ZIP_DEFLATED, file_size=2**41), f"needs {2**40} bytes"),
    ("npz", npz(npy(), header_offset=2**63 + 1), "corrupt|entry"),
    ("npz", npz(npy()) + npz(npy()), "several files in one"),
    ("npz", npz(npy(descr="<f16"), CRC=1), "CRC"),
    ("npz", npz(npy(f"({2**40}, 0)", "<U1", b"")), "too large for lists"),
    ("npz", npz(npy(f"({2**40},)", "<U1")), f"needs {2**42} bytes"),
    ("npz", npz(npy(), CRC=1), "CRC"),
    ("npz", npz(npy(), compress_type=zipfile.ZIP_BZIP2), "compression method"),
    ("npz", npz(from_numpy(np.array([{}]))), "object dtype"),
    ("npz", npz(pickle.dumps(1), "model/data.pkl"), "in the .pt format"),
    ("safetensors", npy(), "in the .npy format"),
    ("safetensors", struct.pack("<Q", 2**60) + b"{}", f"needs {2**60} bytes"),
    ("safetensors", struct.pack("<Q", 100_005) + b'{"a":' + b"[" * 100_000, "header is corrupt"),
    ("safetensors", tensors(shape=[2**40], end=2**40), "truncated or corrupt"),
    ("safetensors", tensors(shape=[2**40]), "truncated or corrupt"),
    ("safetensors", tensors(shape=[0, 2**63], end=0, data=b""), "shape"),
    ("safetensors", tensors(data=bytes(2)), "more data"),
    ("safetensors", tensors(shape=[True]), "'x' is described as"),
    ("safetensors", tensors("F4"), "'x' has the dtype F4"),
    ("safetensors", tensors(version="2"), "version 2.*upgrade"),
    ("safetensors", tensors(version="one"), "version is 'one'"),
    ("safetensors", tensors(version="1", state='{"array":"y"}'), "'y' is missing"),
    ("safetensors", tensors(version="1", state='{"complex128":"x"}'), "does not hold complex128"),
    ("safetensors", tensors(version="1", state='{"set":[]}'), "describes no value"),
    ("safetensors", tensors(version="1", state='{"dict":[[[],1]]}'), "state .* is corrupt"),
    ("safetensors", tensors(version="1", state="[" * 100_000), "state .* is corrupt"),
]


@pytest.mark.parametrize(("format", "content", "cause"), CASES, ids=[f"{case[0]}-{case[2]}" for case in CASES])
def test_the_error_names_the_file_and_the_cause_and_costs_little_memory(format, content, cause, tmp_path):
    path = tmp_path / f"bad.{format}"
    path.write_bytes(content)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=rf"^load: cannot read '.*bad\.{format}': .*({cause})"):
            xp.load(path)
        assert tracemalloc.get_traced_memory()[1] < 16 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", SAMPLES)
def test_a_file_cut_anywhere_is_refused(name):
    content = (DATA / name).read_bytes()
    for length in range(len(content)):
        with pytest.raises(ValueError, match=r"cannot read the BytesIO: .*(truncated|empty)"):
            xp.load(io.BytesIO(content[:length]))


@pytest.mark.parametrize("name", SAMPLES)
def test_a_changed_byte_raises_no_other_exception_and_never_alters_an_archive(name):
    content, original, draw = (DATA / name).read_bytes(), xp.load(DATA / name), random.Random(0)
    for position in range(len(content)):
        changed = bytearray(content)
        changed[position] ^= draw.randrange(1, 256)
        try:
            back = xp.load(io.BytesIO(changed))
        except ValueError as refusal:
            assert str(refusal).startswith("load: cannot read the BytesIO: ")
        else:
            if name.endswith("npz"):
                xp.testing.assert_close(back, original, rtol=0, atol=0)


@pytest.mark.parametrize("format", ["safetensors", "npz"])
def test_no_flipped_bit_loads_as_other_values(format):
    tied = xp.asarray([[1, 2]], dtype=xp.int16)
    state = {"b": tied, "c": tied, "d": xp.asarray([True]), "s": "a"}
    if format == "safetensors":
        state["n"] = [3, xp.asarray(1j)]
    content = saved(state, format)
    for bit in range(8 * len(content)):
        changed = bytearray(content)
        changed[bit // 8] ^= 1 << bit % 8
        try:
            back = xp.load(io.BytesIO(changed))
        except ValueError as refusal:
            assert str(refusal).startswith("load: cannot read the BytesIO: ")
        else:
            assert_same(back, state)


def test_two_entries_for_one_key_are_refused():
    with zipfile.ZipFile(file := io.BytesIO(npz(npy())), "a") as archive:
        archive.writestr("x", npy())
    with pytest.raises(ValueError, match="same name"):
        xp.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize(
    "content", [npy(f"({2**55},)"), npy("(2,)"), tensors(shape=[2**58], end=2**58), npz(npy())[:-1]], ids=range(4)
)
def test_a_pipe_that_ends_early_is_refused(content):
    with pytest.raises(ValueError, match="truncated"):
        xp.load(Trickle(content))
