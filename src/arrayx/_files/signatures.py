"""Telling the formats apart, by a file's name and by its first bytes."""

import os
from collections.abc import Callable

FORMATS = ("safetensors", "npy", "npz", "pt", "gguf")
_TORCH_EXTENSIONS = ("pt", "pth", "bin", "ckpt")  # which are also used for other content
TORCH_MAGIC = 0x1950A86A20F9469CFC6C
_START_BYTES = 30 + 255 + len("/data.pkl")  # up to the end of the name of a zip archive's first entry
NPY_MAGIC = b"\x93NUMPY"
ZIP_END = b"PK\x05\x06"
ZIP_ENTRY = b"PK\x03\x04"
_PICKLES = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")


def format_of_name(name: str) -> str | None:
    _, dot, extension = os.path.basename(name).lower().rpartition(".")
    return None if not dot else "pt" if extension in _TORCH_EXTENSIONS else extension if extension in FORMATS else None


def _format_of_archive(first_entry: bytes) -> str:
    """PyTorch starts with its pickle, and TorchScript with a storage."""
    name = first_entry[30:][: int.from_bytes(first_entry[26:28], "little")]
    return "pt" if name.endswith((b"/data.pkl", b"/data/0")) else "npz"


def refuse_pointer(start: bytes) -> None:
    if start.startswith(b"version https://"):
        raise ValueError("it is a pointer of Git LFS, and not the file itself; run `git lfs pull`")


def format_of_content(peek: Callable[[int], bytes]) -> str:
    """Return the format of a file, given a way to see its start, or raise `ValueError`."""
    start = peek(16)
    # Safetensors has no magic number, but a 64-bit length and then JSON. That length can look like any other start.
    if start[4:9] == b"\0\0\0\0{":
        return "safetensors"
    if start.startswith(b"GGUF"):
        return "gguf"
    if start.startswith(NPY_MAGIC):
        return "npy"
    if start.startswith((ZIP_ENTRY, ZIP_END)):
        return _format_of_archive(peek(_START_BYTES))
    if start.startswith(_PICKLES) and TORCH_MAGIC.to_bytes(10, "little") in peek(32):
        return "pt"
    if start[8:9] == b"{":
        return "safetensors"
    if start.startswith(_PICKLES):
        raise ValueError("it looks like a pickle, which is never loaded because it can run code")
    refuse_pointer(start)
    if len(start) < 16:
        raise ValueError(f"it is truncated, with only {len(start)} bytes" if start else "it is empty")
    raise ValueError(f"it is not a .safetensors, .npy, .npz, .pt or .gguf file, or its start is corrupt: {start!r}")
