"""Models as they are published: large, in several files, and on a hub."""

import json
import sys

import numpy as np
import pytest
import safetensors.torch
import torch

import arrayx as xp


@pytest.mark.parametrize("extension", ["safetensors", "npz", "pt"])
def test_a_mapped_array_takes_no_memory_and_never_writes_to_its_file(extension, tmp_path):
    x = xp.reshape(xp.arange(300_000.0), (500, 600))
    state = {"odd": xp.ones(3, dtype=xp.int8), "x": x, "tied": x, "flags": x[0] > 2, "none": x[:0], "one": x[0, 1]}
    xp.save(path := tmp_path / f"state.{extension}", state)
    content, before = path.read_bytes(), xp.memory_stats()["live_bytes"]
    mapped = xp.load(path, mmap=True)
    assert xp.memory_stats()["live_bytes"] - before < 10_000 and (mapped["x"] is mapped["tied"]) == (extension != "npz")
    assert all(mapped[name].dtype == y.dtype and np.array_equal(mapped[name], y) for name, y in state.items())
    mapped["x"] += 1
    assert path.read_bytes() == content
    xp.save(path, {"x": mapped["x"][:2]})
    assert float(mapped["x"][-1, -1]) == 300_000


def test_what_cannot_be_used_where_it_lies_is_read(tmp_path):
    values = np.arange(6.0).reshape(2, 3)
    np.savez_compressed(tmp_path / "packed.npz", x=values)
    np.savez(tmp_path / "others.npz", x=np.asfortranarray(values), swapped=values.astype(">f8"))
    torch.save({"x": torch.tensor(values)}, tmp_path / "old.bin", _use_new_zipfile_serialization=False)
    for path in tmp_path.iterdir():
        assert all(x.tolist() == values.tolist() for x in xp.load(path, mmap=True).values())
        assert xp.load(path, mmap=True, device="meta")["x"].shape == (2, 3)


def test_only_a_whole_file_at_a_path_is_mapped(tmp_path):
    xp.save(path := tmp_path / "x.safetensors", xp.ones(9))
    with path.open("rb") as file, pytest.raises(TypeError, match="needs a path"):
        xp.load(file, mmap=True)
    for length, cause in [(-1, "truncated"), (0, "empty")]:
        path.write_bytes(path.read_bytes()[:length])
        with pytest.raises(ValueError, match=cause):
            xp.load(path, mmap=True)


@pytest.fixture
def index(tmp_path):
    safetensors.torch.save_file({"b": torch.ones(1), "unlisted": torch.zeros(1)}, tmp_path / "one.safetensors")
    torch.save({"a": torch.tensor([2.0])}, tmp_path / "two.bin")
    places = {"a": "two.bin", "b": "one.safetensors"}
    (path := tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}), "utf-8-sig")
    return path


@pytest.mark.parametrize("mmap", [False, True])
def test_an_index_gives_all_its_files_tensors(index, mmap):
    assert [(name, x.item()) for name, x in xp.load(index, mmap=mmap).items()] == [("a", 2), ("b", 1), ("unlisted", 0)]


@pytest.mark.parametrize(
    ("content", "kind", "cause"),
    [
        ({"weight_map": {"c": "two.bin"}}, ValueError, "puts 'c' in 'two.bin', which does not have it"),
        ({"weight_map": {"a": "../two.bin"}}, ValueError, "not a file of tensors beside it"),
        ({"weight_map": {"a": "model.safetensors.index.json"}}, ValueError, "not a file of tensors beside it"),
        ({"weight_map": {"a": "three.bin"}}, FileNotFoundError, "three.bin"),
        ([], ValueError, "no weight_map"),
    ],
)
def test_a_wrong_index_is_refused(index, content, kind, cause):
    index.write_text(json.dumps(content))
    with pytest.raises(kind, match=cause):
        xp.load(index)


def test_the_hub_is_asked_for_an_index_and_each_of_its_files(index, monkeypatch):
    def download(repository, name, revision):
        asked.append((repository, name, revision))
        return index.parent / name.removeprefix("folder/")

    asked = []
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    assert xp.load(f"hf://owner/name@v2/folder/{index.name}")["a"].item() == 2
    assert asked == [("owner/name", f"folder/{name}", "v2") for name in (index.name, "two.bin", "one.safetensors")]


def test_a_hub_address_needs_a_file_and_the_extra(monkeypatch):
    with pytest.raises(ValueError, match="owner/name/file"):
        xp.load("hf://name/model.safetensors")
    with pytest.raises(ValueError, match="can only be loaded"):
        xp.save("hf://owner/name/model.safetensors", {})
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(ImportError, match=r"arrayx\[hub\]"):
        xp.load("hf://owner/name/model.safetensors")
