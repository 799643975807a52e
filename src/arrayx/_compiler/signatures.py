"""What a trace may assume of its arguments: their structure, their plain values, and the layouts of their arrays."""

from __future__ import annotations

import struct
from typing import TYPE_CHECKING, Any

from arrayx._conversion import asarray, is_array, is_numpy
from arrayx._errors import error
from arrayx._transforms.trees import DEEPEST, child_of, keys_of

if TYPE_CHECKING:
    from collections.abc import Callable, Hashable

    from arrayx._array import Array


def as_array_if_numpys(leaf: Any) -> Any:
    return asarray(leaf) if is_numpy(leaf, "ndarray") else leaf


def _exactly(value: Any) -> Any:
    """Tell apart what is equal, as 1, 1.0 and True are, and the two zeros; and let NaN equal itself."""
    if isinstance(value, float | complex) or is_numpy(value, "inexact"):
        return type(value), struct.pack("dd", value.real, value.imag)
    return type(value), repr(value) if type(value) is slice else value


def signature(tree: Any, describe: Callable[[Array], Hashable], arrays: list[Array], depth: int = 0) -> Any:
    """Return a key for a tree, and list its arrays in the order of `tree_map`. The key may turn out not to hash."""
    if is_array(tree := as_array_if_numpys(tree)):
        arrays.append(tree)
        return describe(tree)
    kind, keys = type(tree), keys_of(tree)
    if keys is None:
        return _exactly(tree)
    if depth == DEEPEST:
        raise error(ValueError, f"the containers are nested more than {DEEPEST} deep, or contain themselves")
    labels = [getattr(tree, name, None) for name in getattr(kind, "__dataclass_fields__", ()) if name not in keys]
    return (
        kind,
        *(map(_exactly, keys) if isinstance(tree, dict) else keys),
        *labels,
        *[signature(child_of(tree, key), describe, arrays, depth + 1) for key in keys],
    )
