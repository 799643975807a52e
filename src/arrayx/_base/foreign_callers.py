"""Calls by other libraries that have no protocol to say what they mean, and so are known by the calling frame."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from arrayx._base.callers import package_of, walk_out
from arrayx._base.errors import error

if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import FrameType

    from arrayx._base.typing import Array

# The libraries that hold the results of NumPy's operators and ufuncs as its arrays; and those of its other functions.
NUMPY_THROUGHOUT = ("pandas", "scipy.sparse", "matplotlib", "seaborn", "statsmodels")
NUMPY_IN_PART = (*NUMPY_THROUGHOUT, "scipy", "sklearn", "skimage")
_PANDAS_INDEXERS = ("pandas.core.indexing", "pandas.core.series", "pandas.core.frame")


def _is_in(frame: FrameType, package: str) -> bool:
    return bool(frame.f_globals.get("__name__", "").startswith(f"{package}."))


def is_called_by(package: str, functions: tuple[str, ...]) -> bool:
    """Return whether the function that asks was called by one of these."""
    try:
        caller = sys._getframe(2)
    except ValueError:  # called from C, with no Python above
        return False
    return caller.f_code.co_name in functions and _is_in(caller, package)


def is_within(libraries: tuple[str, ...]) -> bool:
    """Return whether the call came from one of these libraries, perhaps through NumPy."""
    caller = walk_out(lambda frame: package_of(frame) in ("arrayx", "numpy"))[-1]
    return any(_is_in(caller, library) for library in libraries)


def are_shareable(arrays: Sequence[Array]) -> bool:
    """Return whether there are arrays, all of which NumPy can take with nothing lost."""
    return bool(arrays) and all(
        x._tracker is None and x.device.type == "cpu" and x.dtype.name != "bfloat16" for x in arrays
    )


def _indexing_in_pandas(frame: FrameType) -> FrameType | None:
    """Return the frame of the `[]`, `loc` or `iloc` by which the program entered pandas, if it did."""
    *within, _ = walk_out(lambda each: _is_in(each, "pandas"), frame)
    entry = within[-1] if within else None
    if entry is None or entry.f_globals["__name__"] not in _PANDAS_INDEXERS:
        return None
    return entry if entry.f_code.co_name in ("__getitem__", "__setitem__") else None


def _misreads(entry: FrameType, x: Array) -> bool:
    """A write by `iloc` pairs two indices that it should cross. Elsewhere a mask is taken for labels or positions."""
    key = entry.f_locals.get("key")
    keys = key if isinstance(key, tuple) else (key,)
    if not any(each is x for each in keys):
        return False
    is_write = entry.f_code.co_name == "__setitem__" and entry.f_globals["__name__"] == "pandas.core.indexing"
    if is_write and entry.f_locals["self"].name == "iloc":
        return sum(isinstance(each, list | range) or getattr(each, "ndim", 0) > 0 for each in keys) > 1
    return x.dtype.kind == "b"


def refuse_misread_index(x: Array, dtype: object) -> None:
    """Raise if pandas is converting an index that it would misread, as it knows only its own and NumPy's arrays."""
    caller = sys._getframe(1).f_back
    if caller is None or not _is_in(caller, "pandas"):
        return
    takes_mask = caller.f_code.co_name == "take" and x.dtype.kind == "b" and getattr(dtype, "kind", None) == "i"
    if takes_mask or ((entry := _indexing_in_pandas(caller)) and _misreads(entry, x)):
        raise error(TypeError, "pandas would misread this array as an index; give it the array's to_numpy()")
