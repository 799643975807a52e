"""`save` and `load`: choosing a format, opening the file, and naming it in errors.

Each format is a module with `write(stream, value)` and `read(reader, device, verify)`, imported on first use. `write`
checks the whole value before its first byte. `read` raises `ValueError` with the cause of damage.
"""

from __future__ import annotations

import io
import mmap as memory_maps
import os
from typing import IO, TYPE_CHECKING, Any, Literal

from arrayx._base.errors import error, shown
from arrayx._base.loading import loaded
from arrayx._files import shards
from arrayx._files.atomic import write_atomically
from arrayx._files.signatures import FORMATS, NPY_MAGIC, format_of_content, format_of_name
from arrayx._files.streams import Mapped, MismatchError, Reader, bytes_left
from arrayx.devices import Device, as_device

if TYPE_CHECKING:
    from arrayx._base.typing import DeviceLike

    File = str | bytes | os.PathLike[str] | os.PathLike[bytes] | IO[bytes]
    Format = Literal["safetensors", "npy", "npz", "pt", "gguf"]

__all__ = ["load", "save"]

_PATHS = (str, bytes, os.PathLike)


def _check_format(format: object) -> None:
    if format is not None and format not in FORMATS:
        raise error(
            ValueError, f"format must be 'safetensors', 'npy', 'npz', 'pt', 'gguf' or None, not {shown(format)}"
        )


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
    if named not in (None, "pt") and format and named != format:
        raise error(ValueError, f"the extension of {path!r} contradicts format={format!r}")
    if chosen := format or named:
        return chosen
    raise error(ValueError, f"{path!r} has no known extension; use .safetensors, .npy, .npz or .pt, or give format=")


def _writer(format: str) -> Any:
    if format == "gguf":
        raise error(ValueError, "a GGUF file can only be loaded; save a quantized model's state_dict as .safetensors")
    return loaded(format).write


def save(file: File, value: Any, /, *, format: Format | None = None) -> None:
    """Write an array, or a state that holds arrays, to a path or an open binary file.

    `.safetensors` holds an array, or nested dicts, lists and tuples of arrays and plain values. `.npy` holds one array,
    and `.npz` a dict of arrays by name. `.pt` holds what `.safetensors` does, for `torch.load`.

    The extension picks the format, and `format` does where there is no such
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
        if path.startswith(shards.HUB):
            raise error(ValueError, "a file on the hub can only be loaded; save to a path, and upload that")
        write = _writer(_format_of_path(path, format))
        write_atomically(path, lambda stream: write(stream, value))
    else:
        _check_stream(file, "write")
        chosen = format or format_of_name(_name_of(file)) or "safetensors"
        _writer(chosen)(file, value)


def _mapped(stream: IO[bytes]) -> IO[bytes]:
    """The mapping is private, so a write to an array never reaches the file."""
    if not (size := bytes_left(stream)):
        raise ValueError("it is empty" if size == 0 else "only a regular file can be mapped; leave out mmap=True")
    return Mapped(memoryview(memory_maps.mmap(stream.fileno(), 0, access=memory_maps.ACCESS_COPY)), stream)


def _read(stream: IO[bytes], expected: str | None, device: Device, verify: bool, *, whole: bool) -> Any:
    reader = Reader(stream, bytes_left(stream))
    found = format_of_content(reader.peek)
    if expected not in (None, found):
        raise ValueError(f"its content is in the .{found} format, not .{expected}; give it that extension")
    value = loaded(found).read(reader, device, verify)
    # NumPy's users append arrays to one file. Anything else there means that the header gave too small a shape.
    if whole and found == "npy" and reader.peek(len(NPY_MAGIC)) not in (b"", NPY_MAGIC):
        raise ValueError("it has more data than its header describes")
    return value


def _read_path(name: str, format: str | None, device: Device, verify: bool, mmap: bool) -> Any:
    is_index = name.lower().endswith(shards.INDEX) and format is None
    named = None if is_index else _format_of_path(name, format)
    path = shards.downloaded(name) if name.startswith(shards.HUB) else name
    try:
        if not is_index:
            expected = format if named == "pt" else named  # PyTorch's extensions are also used for other content
            with open(path, "rb") as stream:
                return _read(_mapped(stream) if mmap else stream, expected, device, verify, whole=True)
        places, folder = shards.places_in(path), os.path.dirname(name)
        return shards.gathered(
            places, lambda place: _read_path(os.path.join(folder, place), None, device, verify, mmap)
        )
    except (ValueError, EOFError) as cause:
        raise _unreadable(repr(name), cause) from None


def _unreadable(described: str, cause: Exception) -> Exception:
    advice = "; to load it as it is, pass verify=False" * isinstance(cause, MismatchError)
    return error(ValueError, f"cannot read {described}: {str(cause).removeprefix('load: ')}{advice}")


def load(
    file: File,
    /,
    *,
    device: DeviceLike | None = None,
    format: Format | None = None,
    verify: bool = True,
    mmap: bool = False,
) -> Any:
    """Return what a `.safetensors`, `.npy`, `.npz`, PyTorch or GGUF file holds, on `device` or the default device.

    GGUF gives a dict of arrays, and of matrices that stay quantized. A `.npz` file, a `.safetensors` file from another
    library, and the `.index.json` of a model in several files give a dict of arrays. `"hf://owner/name/file"` downloads
    from Hugging Face's hub. The content of a path must match its extension, or `format` if it has no such extension. An
    open file is recognised by its content.

    With `mmap=True` the arrays of a path take no memory until they are read, and their checksums are not checked.

    No code in a file is ever run. A damaged file raises `ValueError`. So does a `.safetensors` file from `save` whose
    tensors another tool has edited, renamed or removed; `verify=False` loads that as it is.
    """
    _check_format(format)
    target = as_device(device)
    if isinstance(file, _PATHS):
        return _read_path(os.fsdecode(file), format, target, verify, mmap)
    _check_stream(file, "read")
    if mmap:
        raise error(TypeError, "mmap=True needs a path, not an open file")
    try:
        return _read(file, format, target, verify, whole=False)
    except (ValueError, EOFError) as cause:
        raise _unreadable(repr(name) if (name := _name_of(file)) else f"the {type(file).__name__}", cause) from None
