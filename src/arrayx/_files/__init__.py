"""`save` and `load`: choosing a format, opening the file, and naming it in errors.

Each format is a module with `write(stream, value)` and `read(reader, device, verify)`, imported on first use. `write`
checks the whole value before its first byte. `read` raises `ValueError` with the cause of damage.
"""

from __future__ import annotations

import io
import os
from typing import IO, TYPE_CHECKING, Any, Literal

from arrayx._base.errors import error, shown
from arrayx._base.loading import loaded
from arrayx._files.atomic import write_atomically
from arrayx._files.signatures import FORMATS, NPY_MAGIC, format_of_content, format_of_name
from arrayx._files.streams import MismatchError, Reader, bytes_left
from arrayx.devices import Device, as_device

if TYPE_CHECKING:
    from arrayx._base.typing import DeviceLike

    File = str | bytes | os.PathLike[str] | os.PathLike[bytes] | IO[bytes]
    Format = Literal["safetensors", "npy", "npz"]

__all__ = ["load", "save"]

_PATHS = (str, bytes, os.PathLike)


def _check_format(format: object) -> None:
    if format is not None and format not in FORMATS:
        raise error(ValueError, f"format must be 'safetensors', 'npy', 'npz' or None, not {shown(format)}")


def _check_stream(file: object, method: str) -> None:
    if isinstance(file, io.TextIOBase):
        raise error(TypeError, f"the file is open in text mode; open it with mode '{method[0]}b'")
    if not hasattr(file, method):
        raise error(TypeError, f"the first argument must be a path or an open binary file, not {type(file).__name__}")


def _name_of(stream: object) -> str:
    name = getattr(stream, "name", None)  # a number, if it was opened from a descriptor
    return os.fsdecode(name) if isinstance(name, _PATHS) else ""


def _format_of_path(path: str, format: str | None) -> str:
    named = format_of_name(path)
    if named and format and named != format:
        raise error(ValueError, f"the extension of {path!r} contradicts format={format!r}")
    if chosen := named or format:
        return chosen
    raise error(ValueError, f"{path!r} has no known extension; use .safetensors, .npy or .npz, or give format=")


def save(file: File, value: Any, /, *, format: Format | None = None) -> None:
    """Write an array, or a state that holds arrays, to a path or an open binary file.

    `.safetensors` holds an array, or nested dicts, lists and tuples of arrays and plain values. `.npy` holds one array,
    and `.npz` a dict of arrays by name. The extension picks the format, and `format` does where there is no such
    extension. An open file with neither gets safetensors.

    A save to a path is atomic: whatever happens, the path holds the old file or the new one.

    >>> import io
    >>> file = io.BytesIO()
    >>> arrayx.save(file, {"weights": arrayx.ones(2), "step": 3})
    >>> arrayx.load(io.BytesIO(file.getvalue()))
    {'weights': Array([1., 1.]), 'step': 3}
    """
    _check_format(format)
    if isinstance(file, _PATHS):
        path = os.fsdecode(file)
        write = loaded(_format_of_path(path, format)).write
        write_atomically(path, lambda stream: write(stream, value))
    else:
        _check_stream(file, "write")
        chosen = format or format_of_name(_name_of(file)) or "safetensors"
        loaded(chosen).write(file, value)


def _read(stream: IO[bytes], expected: str | None, device: Device, verify: bool, *, whole: bool) -> Any:
    reader = Reader(stream, bytes_left(stream))
    found = format_of_content(reader.peek(16))
    if expected not in (None, found):
        raise ValueError(f"its content is in the .{found} format, not .{expected}; give it that extension")
    value = loaded(found).read(reader, device, verify)
    # NumPy's users append arrays to one file. Anything else there means that the header gave too small a shape.
    if whole and found == "npy" and reader.peek(len(NPY_MAGIC)) not in (b"", NPY_MAGIC):
        raise ValueError("it has more data than its header describes")
    return value


def load(file: File, /, *, device: DeviceLike | None = None, format: Format | None = None, verify: bool = True) -> Any:
    """Return what a `.safetensors`, `.npy` or `.npz` file holds, as writable arrays on `device` or the default device.

    A `.npz` file, and a `.safetensors` file from another library, give a dict of arrays. The content of a path must
    match its extension, or `format` if it has no such extension. An open file is recognised by its content.

    Nothing is unpickled. A damaged file raises `ValueError`. So does a `.safetensors` file from `save` whose tensors
    another tool has edited, renamed or removed; `verify=False` loads that as it is, without checking its checksums.
    """
    _check_format(format)
    target = as_device(device)
    if isinstance(file, _PATHS):
        name = os.fsdecode(file)
        expected = _format_of_path(name, format)
    else:
        _check_stream(file, "read")
        name = _name_of(file)
    try:
        if not isinstance(file, _PATHS):
            return _read(file, format, target, verify, whole=False)
        with open(name, "rb") as stream:
            return _read(stream, expected, target, verify, whole=True)
    except (ValueError, EOFError) as cause:
        described = repr(name) if name else f"the {type(file).__name__}"
        advice = "; to load it as it is, pass verify=False" * isinstance(cause, MismatchError)
        raise error(ValueError, f"cannot read {described}: {str(cause).removeprefix('load: ')}{advice}") from None
