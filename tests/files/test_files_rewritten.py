"""Safetensors files that another tool has changed, keeping our metadata."""

import io

import numpy as np
import pytest
import safetensors.torch
import torch
from saving import DATA, assert_same, version_1_state

import arrayx as xp

ONES, EXTRA = xp.ones(2), xp.zeros(1)


@pytest.fixture
def rewritten(tmp_path):
    """Save a value, and let PyTorch change its tensors. None removes one."""

    def rewrite(value, changes, checksums=True, edit=lambda text: text):
        xp.save(path := tmp_path / "a.safetensors", value)
        with safetensors.safe_open(path, "pt") as file:
            metadata = {key: edit(text) for key, text in file.metadata().items() if checksums or "checksums" not in key}
        tensors = safetensors.torch.load(path.read_bytes()) | changes
        kept = {
            name: x if torch.is_tensor(x) else torch.from_numpy(np.array(x))
            for name, x in tensors.items()
            if x is not None
        }
        path.write_bytes(safetensors.torch.save(kept, metadata))
        return path

    return rewrite


@pytest.mark.parametrize("checksums", [True, False])
@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"w": ONES}, {"w": ONES, "extra": EXTRA}),
        ({"a": ONES, "b": ONES}, {"a": ONES, "b": ONES, "extra": EXTRA}),
        ({"a": {"b": ONES}, "a.b": ONES}, {"a": {"b": ONES}, "a.b": ONES, "extra": EXTRA}),
        ({"extra": 3}, {"extra": 3, "extra#2": EXTRA}),
        (ONES, {"array": ONES, "extra": EXTRA}),
        ((ONES, 3), {"state": (ONES, 3), "extra": EXTRA}),
    ],
)
def test_an_added_tensor_is_loaded(value, expected, checksums, rewritten):
    assert_same(xp.load(rewritten(value, {}, checksums)), value)
    assert_same(xp.load(rewritten(value, {"extra": EXTRA}, checksums)), expected)


@pytest.mark.parametrize(
    ("changes", "cause", "model"),
    [
        ({"m.w": None}, "is missing", {}),
        ({"m.w": xp.zeros(2)}, "does not match its checksum", {"w": xp.zeros(2)}),
        ({"m.w": xp.ones((1, 2))}, r"was saved as F64 of shape \(2,\)", {"w": xp.ones((1, 2))}),
        ({"m.w": xp.ones(2, dtype=xp.float16)}, "was saved as F64 .* is F16", {"w": xp.ones(2, dtype=xp.float16)}),
    ],
)
def test_a_changed_tensor_is_named_and_can_be_loaded_as_it_is(changes, cause, model, rewritten):
    path = rewritten({"m": {"w": ONES}, "step": 3}, changes)
    for device in ("cpu", "meta"):
        with pytest.raises(ValueError, match=f"tensor 'm.w' {cause}.*another tool.*verify=False"):
            xp.load(path, device=device)
    assert_same(xp.load(path, verify=False), {"m": model, "step": 3})


@pytest.mark.parametrize("checksums", [True, False])
@pytest.mark.parametrize(
    ("value", "name", "expected"),
    [({"w": ONES}, "w", {"v": ONES}), (ONES, "array", {"v": ONES}), ([ONES, 1], "0", {"state": [None, 1], "v": ONES})],
)
def test_a_renamed_tensor_is_reported_with_both_names(value, name, expected, checksums, rewritten):
    path = rewritten(value, {name: None, "v": ONES}, checksums)
    with pytest.raises(ValueError, match=f"'{name}' is missing.*renamed.*'v'.*verify=False"):
        xp.load(path)
    assert_same(xp.load(path, verify=False), expected)


@pytest.mark.parametrize("edited", ["a", "b"])
def test_tied_tensors_come_apart_when_one_is_edited(edited, rewritten):
    state, changes = {"a": ONES, "b": ONES}, {edited: xp.zeros(2)}
    with pytest.raises(ValueError, match=f"'{edited}' does not match"):
        xp.load(path := rewritten(state, changes))
    assert_same(xp.load(path, verify=False), state | changes)
    assert_same(xp.load(rewritten(state, changes, checksums=False)), state | changes)
    back = xp.load(rewritten(state, {}, checksums=False))
    assert back["a"] is back["b"]


def test_converted_complex_pairs_load_as_they_are(rewritten):
    pairs = xp.asarray([0, 1], dtype=xp.float32)
    path = rewritten({"z": xp.asarray(1j)}, {"z": pairs}, checksums=False)
    with pytest.raises(ValueError, match=r"'z' does not hold complex128.*verify=False"):
        xp.load(path)
    assert_same(xp.load(path, verify=False), {"z": pairs})


@pytest.mark.parametrize(("text", "expected"), [('"stop"', {"n": [ONES], "stop": 3}), ("{", {"n.0": ONES})])
def test_an_edited_description_is_noticed(text, expected, rewritten):
    path = rewritten({"n": [ONES], "step": 3}, {}, edit=lambda entry: entry.replace('"step"', text))
    with pytest.raises(ValueError, match=r"the state in its metadata.*verify=False"):
        xp.load(path)
    assert_same(xp.load(path, verify=False), expected)


def test_a_tensor_of_a_dtype_that_arrayx_lacks_blocks_no_other(rewritten):
    back = xp.load(rewritten({"w": ONES}, {"small": torch.zeros(3, dtype=torch.float4_e2m1fn_x2)}))
    assert_same(back["w"], ONES)
    with pytest.raises(ValueError, match="'small' has the dtype F4"):
        xp.asarray(back["small"])


def test_a_file_saved_without_checksums_takes_an_added_tensor():
    with safetensors.safe_open(path := DATA / "state_v1.safetensors", "pt") as file:
        metadata = file.metadata()
    content = safetensors.torch.save(safetensors.torch.load_file(path) | {"extra": torch.zeros(1).double()}, metadata)
    assert_same(xp.load(io.BytesIO(content)), version_1_state() | {"extra": EXTRA})
