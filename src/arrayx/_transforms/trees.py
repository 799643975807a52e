"""Trees: arrays in nested tuples, lists, dicts and dataclasses. None is a tree with no leaves."""

from __future__ import annotations

import copy
import sys
from typing import TYPE_CHECKING, Any

from arrayx._errors import error

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

_LEAF = object()
DEEPEST = 256


def keys_of(tree: Any) -> list[Any] | None:
    """Return how to get each child, or None for a leaf."""
    if isinstance(tree, (tuple, list)):
        return list(range(len(tree)))
    if isinstance(tree, dict):
        return list(tree)
    if not hasattr(type(tree), "__dataclass_fields__"):
        return None
    fields = [field for field in sys.modules["dataclasses"].fields(tree) if hasattr(tree, field.name)]
    return [
        field.name for field in fields if not field.metadata.get("static") and not _is_label(getattr(tree, field.name))
    ]


def _is_label(value: Any) -> bool:
    """Return whether a dataclass's field is part of its structure, though it is not marked as static."""
    return isinstance(value, str) or (callable(value) and keys_of(value) is None)


def child_of(tree: Any, key: Any) -> Any:
    return tree[key] if isinstance(tree, (tuple, list, dict)) else getattr(tree, key)


def _rebuilt(tree: Any, keys: list[Any], children: list[Any]) -> Any:
    if isinstance(tree, (tuple, list)):
        return type(tree)(*children) if hasattr(tree, "_fields") else type(tree)(children)
    rebuilt = copy.copy(tree)
    for key, child in zip(keys, children, strict=True):
        if isinstance(tree, dict):
            rebuilt[key] = child
        else:
            object.__setattr__(rebuilt, key, child)
    return rebuilt


def tree_map(function: Callable[[Any], Any], tree: Any, depth: int = 0) -> Any:
    if tree is None:
        return None
    keys = keys_of(tree)
    if keys is None:
        return function(tree)
    if depth == DEEPEST:
        raise error(ValueError, f"the containers are nested more than {DEEPEST} deep, or contain themselves")
    return _rebuilt(tree, keys, [tree_map(function, child_of(tree, key), depth + 1) for key in keys])


def flatten(tree: Any) -> tuple[list[Any], Any]:
    """Return the leaves, and a skeleton of the tree that holds none of them."""
    leaves = []

    def take(leaf: Any) -> object:
        leaves.append(leaf)
        return _LEAF

    return leaves, tree_map(take, tree)


def is_leaf(skeleton: Any) -> bool:
    return skeleton is _LEAF


def unflatten(skeleton: Any, leaves: Iterable[Any]) -> Any:
    remaining = iter(leaves)
    if skeleton is _LEAF:
        return next(remaining)
    return tree_map(lambda _: next(remaining), skeleton)


def _describe(tree: Any) -> str:
    keys = keys_of(tree)
    if keys is None:
        return "None" if tree is None else "a single value"
    return f"a {type(tree).__name__} of {len(keys) if isinstance(tree, tuple | list) else keys}"


def flatten_like(skeleton: Any, tree: Any, what: str, *, spread: bool = False) -> list[Any]:
    """Return the values of a tree at a skeleton's leaves.

    None may stand for a whole branch, and so may any leaf if `spread`. Tuples and lists match each other.
    """
    own, other = keys_of(skeleton), keys_of(tree)
    if skeleton is None:
        return []
    if other is None and (own is None or tree is None or spread):
        return [tree] * len(flatten(skeleton)[0])
    if own is None or other is None or set(own) != set(other):
        raise error(ValueError, f"{what} has {_describe(tree)} where {_describe(skeleton)} is needed")
    return [
        leaf for key in own for leaf in flatten_like(child_of(skeleton, key), child_of(tree, key), what, spread=spread)
    ]
