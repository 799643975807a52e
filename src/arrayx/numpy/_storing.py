"""NumPy's own files."""

from __future__ import annotations

import os
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from arrayx import _files
from arrayx._base.errors import error
from arrayx._files import npz
from arrayx._files.atomic import write_atomically
from arrayx._operands.conversion import (
    asarray,
    is_numpy,
)

if TYPE_CHECKING:
    from collections.abc import Sequence


__all__ = ["load", "save", "savez", "savez_compressed"]

_PATHS = (str, bytes, os.PathLike)


def _with_extension(file: Any, extension: str) -> Any:
    return os.fsdecode(file).removesuffix(extension) + extension if isinstance(file, _PATHS) else file


def save(file: Any, arr: Any, allow_pickle: bool = True) -> None:
    """Write an array as `.npy`, which is added to a path that lacks it."""
    _files.save(_with_extension(file, ".npy"), asarray(arr), format="npy")


def _named(args: Sequence[Any], kwds: dict[str, Any]) -> dict[str, Any]:
    numbered = {f"arr_{i}": arg for i, arg in enumerate(args)}
    if twice := numbered.keys() & kwds.keys():
        raise error(ValueError, f"{min(twice)} is also the name of an argument that has no keyword")
    return {
        name: value if isinstance(value, str | bytes) else asarray(value) for name, value in (kwds | numbered).items()
    }


def savez(file: Any, *args: Any, allow_pickle: bool = True, **kwds: Any) -> None:
    """Write arrays as `.npz`, under their keywords or as `arr_0` and so on."""
    _files.save(_with_extension(file, ".npz"), _named(args, kwds), format="npz")


def savez_compressed(file: Any, *args: Any, allow_pickle: bool = True, **kwds: Any) -> None:
    """Like `savez`, with compression."""
    write = partial(npz.write, value=_named(args, kwds), compresses=True)
    write_atomically(_with_extension(file, ".npz"), write) if isinstance(file, _PATHS) else write(file)


class _Archive(dict[str, Any]):
    @property
    def files(self) -> list[str]:
        return list(self)

    def close(self) -> None:
        """The file is read already."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def load(
    file: Any,
    mmap_mode: Any = None,
    allow_pickle: bool = False,
    fix_imports: bool = True,
    encoding: str = "ASCII",
    *,
    max_header_size: int = 10000,
) -> Any:
    """Return the array in a `.npy` file, or those in a `.npz` file by name. Nothing is unpickled."""
    if mmap_mode is not None:
        import numpy

        mapped = numpy.load(file, mmap_mode)
        return asarray(mapped, device="cpu") if is_numpy(mapped, "ndarray") else _Archive(_files.load(file))
    if not isinstance(file, _PATHS) or os.fsdecode(file).endswith((".npy", ".npz")):
        found = _files.load(file)
    else:
        with open(file, "rb") as stream:  # which is known by its content
            found = _files.load(stream)
    return _Archive(found) if isinstance(found, dict) else found
