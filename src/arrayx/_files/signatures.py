"""Telling the formats apart, by a file's name and by its first bytes."""

import os

FORMATS = ("safetensors", "npy", "npz")
NPY_MAGIC = b"\x93NUMPY"
ZIP_END = b"PK\x05\x06"
_ZIP_ENTRY = b"PK\x03\x04"
_PICKLES = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")


def format_of_name(name: str) -> str | None:
    _, dot, extension = os.path.basename(name).lower().rpartition(".")
    return extension if dot and extension in FORMATS else None


def format_of_content(start: bytes) -> str:
    """Return the format of a file that starts with these 16 bytes, or raise `ValueError`."""
    # Safetensors has no magic number, but a 64-bit length and then JSON. That length can look like any other start.
    if start[4:9] == b"\0\0\0\0{":
        return "safetensors"
    if start.startswith(NPY_MAGIC):
        return "npy"
    if start.startswith((_ZIP_ENTRY, ZIP_END)):
        return "npz"
    if start[8:9] == b"{":
        return "safetensors"
    if start.startswith(_PICKLES):
        raise ValueError("it looks like a pickle, which is never loaded because it can run code")
    if len(start) < 16:
        raise ValueError(f"it is truncated, with only {len(start)} bytes" if start else "it is empty")
    raise ValueError(f"it is not a .safetensors, .npy or .npz file, or its start is corrupt: {start!r}")
