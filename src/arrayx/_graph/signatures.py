"""What a graph assumes of its arguments: their structure, their plain values, and the forms of their arrays."""

from __future__ import annotations

import struct
from typing import TYPE_CHECKING, Any

from arrayx._base.errors import error
from arrayx._operands.conversion import asarray, is_array, is_numpy
from arrayx._transforms.trees import DEEPEST, labels_of, parts_of

if TYPE_CHECKING:
    from collections.abc import Callable, Hashable

    from arrayx._base.typing import Array


def as_array_if_numpys(leaf: Any) -> Any:
    return asarray(leaf) if is_numpy(leaf, "ndarray") else leaf


def _exactly(value: Any) -> Any:
    """Tell apart what is equal, as 1, 1.0 and True are, and the two zeros; and let NaN equal itself."""
    if isinstance(value, float | complex) or is_numpy(value, "inexact"):
        return type(value), struct.pack("dd", value.real, value.imag)
    return type(value), repr(value) if type(value) is slice else value


def signature(tree: Any, describe: Callable[[Array], Hashable], arrays: list[Array], depth: int = 0) -> Any:
    """Return a key for a tree, and list its arrays in the order of `tree_map`."""
    if is_array(tree := as_array_if_numpys(tree)):
        arrays.append(tree)
        return describe(tree)
    children = parts_of(tree)
    if children is None:
        return _exactly(tree)
    if depth == DEEPEST:
        raise error(ValueError, f"the containers are nested more than {DEEPEST} deep, or contain themselves")
    return (
        type(tree),
        *map(_exactly, children),
        *map(_exactly, labels_of(tree)),
        *[signature(child, describe, arrays, depth + 1) for child in children.values()],
    )
