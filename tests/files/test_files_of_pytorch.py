"""The files of `torch.save`, in both directions."""

import argparse
import collections
import io
import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from torch.utils.serialization import config

import arrayx as xp

DATA = Path(__file__).parents[1] / "data"
DTYPES = [dtype.name for dtype in xp.__array_namespace_info__().dtypes().values()] + ["float16", "bfloat16"]
FLOAT8 = ["float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu"]
PLAIN = [None, True, -3, 2**70, -0.5, float("inf"), 1 - 2j, "é\udc80", b"\0\xff", (), [(1, [2])], {3: {"a": 4}}]
each_layout = pytest.mark.parametrize("is_zip", [True, False], ids=["zip", "before_1.6"])


def saved(value, is_zip=True, **options):
    torch.save(value, file := io.BytesIO(), _use_new_zipfile_serialization=is_zip, **options)
    return io.BytesIO(file.getvalue())


def assert_same(x, t):
    assert (f"torch.{x.dtype}", x.shape, x.tolist()) == (str(t.dtype), t.shape, t.tolist())


@each_layout
@pytest.mark.parametrize("name", DTYPES)
def test_tensors_of_any_layout_load(name, is_zip):
    t = torch.arange(24).reshape(2, 3, 4).to(getattr(torch, name))
    tensors = [
        t,
        t.permute(2, 0, 1),
        t[1, ::2, 1:],
        t[1, 2, 3],
        t[:0],
        t[0, 0].expand(5, 4),
        torch.empty(0, dtype=t.dtype),
    ]
    for x, tensor in zip(xp.load(saved(tensors, is_zip)), tensors, strict=True):
        assert_same(x, tensor)


@each_layout
@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_plain_values_load(is_zip, protocol):
    others = [{1, 2}, {(1, "a"): 2}, collections.Counter({3: 2}), torch.Size([2, 3]), b""]
    loaded = xp.load(saved([PLAIN, others, torch.float16, torch.device("cuda", 1)], is_zip, pickle_protocol=protocol))
    assert loaded == [PLAIN, others, xp.float16, "cuda:1"]


def test_views_share_memory_and_tied_weights_are_one_array():
    t = torch.nn.Parameter(torch.zeros(4))
    state = xp.load(
        saved({"a": t, "tied": t.detach(), "part": t.detach()[2:], "empty": [torch.ones(0), torch.ones(0).int()]})
    )
    state["part"][0] = 5
    assert state["a"] is state["tied"] and not state["a"].requires_grad and state["a"].tolist() == [0, 0, 5, 0]


def test_a_tensor_with_attributes_loads():
    torch.save({"b": torch.nn.Buffer(torch.ones(2))}, file := io.BytesIO())
    assert xp.load(io.BytesIO(file.getvalue()))["b"].tolist() == [1, 1]


def test_lazy_signs_are_applied():
    z = torch.tensor([1 + 2j, 3 - 1j])
    for t in (z.conj(), z.conj().imag):
        assert_same(xp.load(saved(t)), t.resolve_conj().resolve_neg())


@pytest.mark.parametrize("name", FLOAT8)
def test_every_float8_is_exact(name):
    t = torch.arange(256, dtype=torch.uint8).view(getattr(torch, name)).reshape(16, 16)
    for file in (saved({"t": t}), saved({"t": t}, False), io.BytesIO(safetensors.torch.save({"t": t}))):
        x = xp.load(file)["t"]
        assert x.dtype == xp.bfloat16 and repr(x.tolist()) == repr(t.double().tolist())


def test_training_moves_between_the_libraries(tmp_path):
    def trained(ns, state=None):
        model = ns.nn.Sequential(ns.nn.Linear(3, 2), ns.nn.BatchNorm1d(2))
        optimizer = ns.optim.AdamW(model.parameters(), 0.1)
        parts = {"model": model, "optimizer": optimizer, "rate": ns.optim.lr_scheduler.MultiStepLR(optimizer, [3])}
        for name in state or ():
            parts[name].load_state_dict(state[name])
        for _ in range(2):
            optimizer.zero_grad()
            (model(ns.sin(ns.arange(12, dtype=ns.float32)).reshape(4, 3)) - 1)[0].sum().backward()
            optimizer.step(), parts["rate"].step()
        return {name: part.state_dict() for name, part in parts.items()}

    torch.save(trained(torch), tmp_path / "first.pth")
    xp.save(tmp_path / "second.pt", trained(xp, xp.load(tmp_path / "first.pth")))
    got = trained(torch, torch.load(tmp_path / "second.pt"))["model"]
    want = trained(torch, trained(torch, torch.load(tmp_path / "first.pth")))["model"]
    for name in ("0.weight", "1.weight", "1.bias", "1.num_batches_tracked"):
        torch.testing.assert_close(got[name], want[name], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("mmap", [False, True])
def test_pytorch_reads_what_is_saved(mmap, tmp_path):
    x = xp.reshape(xp.arange(6), (2, 3))
    arrays = {name: xp.astype(x, name).T for name in DTYPES} | {"none": x[:0], "one": x[1, 1], "x": x, "tied": x}
    xp.save(path := tmp_path / "state.pt", arrays | {"plain": PLAIN, "dtype": xp.uint16})
    theirs, ours = torch.load(path, weights_only=True, mmap=mmap), xp.load(path, mmap=mmap)
    assert theirs["plain"] == ours["plain"] == PLAIN and (theirs["dtype"], ours["dtype"]) == (torch.uint16, xp.uint16)
    for name in arrays:
        assert_same(arrays[name], theirs[name]), assert_same(ours[name], theirs[name])
        assert theirs[name].data_ptr() % 64 == 0
    assert ours["x"] is ours["tied"] and theirs["x"].data_ptr() == theirs["tied"].data_ptr()


@pytest.mark.parametrize("name", ["v1.pt", "pytorch.pt", "pytorch_before_1.6.pt"])
def test_stored_files_still_open(name):
    state = xp.load(DATA / name)
    assert (state["w"].dtype, state["w"].tolist(), state["u"].tolist()) == (xp.float32, [[0, 2], [1, 3]], [7])
    assert state["rest"] == [3, ("a", 0.5), b"x", xp.int8]


def test_another_format_may_still_have_such_an_extension(tmp_path):
    xp.save(path := tmp_path / "x.bin", xp.ones(1), format="npy")
    assert np.load(path).tolist() == xp.load(path).tolist() == xp.load(path, format="npy").tolist() == [1]


class Touching:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@each_layout
def test_no_code_is_run_and_what_is_refused_is_named(is_zip, tmp_path):
    for value, name in [
        (Touching(tmp_path / "made"), "posix.mkdir"),
        (torch.nn.Linear(1, 1), "torch.nn.modules.linear.Linear"),
        ({"args": argparse.Namespace()}, "argparse.Namespace"),
        (torch.eye(2).to_sparse(), "torch._utils._rebuild_sparse_tensor"),
    ]:
        with pytest.raises(ValueError, match=f"it needs '{name}'"):
            xp.load(saved(value, is_zip))
    assert not list(tmp_path.iterdir())


def edited(change):
    with zipfile.ZipFile(saved(torch.ones(3))) as old, zipfile.ZipFile(file := io.BytesIO(), "w") as new:
        for name in old.namelist():
            if (content := change(name.partition("/")[2], old.read(name))) is not None:
                new.writestr(name, content)
    return io.BytesIO(file.getvalue())


def with_pickle(content):
    return edited(lambda name, old: content if name == "data.pkl" else old)


LONG_LIST = pickle.dumps(list(range(20_000)), 2)[:-1] + b"q\1"


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (edited(lambda name, old: None if name == "data/0" else old), "has no entry"),
        (edited(lambda name, old: old[:-1] if name == "data/0" else old), "needs 12 bytes"),
        (edited(lambda name, old: old + b"x" if name == "data/0" else old), "more data than"),
        (edited(lambda name, old: old.replace(b"K\x03\x85", b"K\x04\x85")), "reaches beyond"),
        (io.BytesIO(saved(torch.ones(3)).getvalue().replace(b"\x80\x3f", b"\x80\x40", 1)), "Bad CRC"),
        (io.BytesIO(saved(torch.ones(3), False).getvalue()[:-1]), "needs 12 bytes"),
        (with_pickle(b"\x80\4\x8e" + (2**60).to_bytes(8, "little")), "more than 100000000 bytes"),
        (with_pickle(b"\x80\2}" + b")" + b"\x85" * 200_000 + b"Ns."), "key of type tuple"),
        (with_pickle(LONG_LIST + b"cbuiltins\nset\nh\1\x85R" * 5000 + b"."), "corrupt at byte"),
        (with_pickle(b"\x80\2Nr\xff\xff\xff\xffh\0."), "corrupt at byte"),
        (io.BytesIO(b"version https://git-lfs.github.com/spec/v1\n"), "git lfs pull"),
    ],
)
def test_damage_is_named(file, cause):
    with pytest.raises(ValueError, match=cause):
        xp.load(file)


def test_big_endian_storages_and_files_without_checksums_load():
    swapped = {"byteorder": b"big", "data/0": np.ones(3, ">f4").tobytes()}
    assert xp.load(edited(lambda name, old: swapped.get(name, old))).tolist() == [1, 1, 1]
    with config.patch("save.compute_crc32", False):
        assert xp.load(saved(torch.ones(3))).tolist() == [1, 1, 1]
