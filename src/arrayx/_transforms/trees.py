"""Trees: arrays in nested tuples, lists, dicts, dataclasses and registered classes. None is a tree with no leaves."""

from __future__ import annotations

import copy
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from arrayx._base.errors import error, shown
from arrayx._ffi import Handle

if TYPE_CHECKING:
    from collections.abc import Callable

_LEAF = object()
DEEPEST = 256

_registered: dict[type, tuple[Callable[[Any], Any], Callable[[Any, Any], Any]]] = {}


def register_pytree_node(
    nodetype: type,
    flatten_func: Callable[[Any], tuple[Iterable[Any], Any]],
    unflatten_func: Callable[[Any, Any], Any],
) -> None:
    """Let the instances of a class be arguments and results of every transform, as tuples and dicts are.

    `flatten_func(instance)` returns its children, which are arrays or trees of them, and anything else that it holds.
    `unflatten_func(that, children)` returns an instance again. A subclass must be registered itself.

    >>> class Line:
    ...     def __init__(self, slope, name):
    ...         self.slope, self.name = slope, name
    >>> arrayx.register_pytree_node(Line, lambda p: ([p.slope], p.name), lambda name, kids: Line(kids[0], name))
    >>> vars(arrayx.grad(lambda line: line.slope**2)(Line(3.0, "first")))
    {'slope': Array(6.), 'name': 'first'}
    """
    if not isinstance(nodetype, type) or not callable(flatten_func) or not callable(unflatten_func):
        raise error(TypeError, "expected a class, a function that flattens an instance, and one that makes it again")
    if nodetype in _registered or nodetype in (tuple, list, dict, type(None)) or issubclass(nodetype, Handle):
        raise error(ValueError, f"{nodetype.__name__} already has its place in trees")
    _registered[nodetype] = flatten_func, unflatten_func


class _Flattened:
    """An instance of a registered class in a skeleton, as its own constructor may refuse what stands for a leaf."""

    __slots__ = ("children", "kind", "rest")

    def __init__(self, kind: type, children: list[Any], rest: Any) -> None:
        self.kind, self.children, self.rest = kind, children, rest


def _opened(tree: Any) -> Any:
    if not _registered or type(tree) not in _registered:
        return tree
    pair = _registered[type(tree)][0](tree)
    children = pair[0] if isinstance(pair, tuple | list) and len(pair) == 2 else None
    if isinstance(children, Handle | dict) or not isinstance(children, Iterable):
        wanted = "a pair: a sequence of children, and anything else"
        raise error(TypeError, f"the flatten function of {type(tree).__name__} must return {wanted}, not {shown(pair)}")
    return _Flattened(type(tree), list(children), pair[1])


def parts_of(tree: Any) -> dict[Any, Any] | None:
    """Return the children by their keys, or None for a leaf."""
    if isinstance(tree := _opened(tree), (tuple, list)):
        return dict(enumerate(tree))
    if isinstance(tree, dict):
        return {key: tree[key] for key in tree}
    if type(tree) is _Flattened:
        return dict(enumerate(tree.children))
    if not hasattr(type(tree), "__dataclass_fields__"):
        return None
    fields = [field for field in sys.modules["dataclasses"].fields(tree) if hasattr(tree, field.name)]
    values = {field.name: getattr(tree, field.name) for field in fields if not field.metadata.get("static")}
    return {name: value for name, value in values.items() if not _is_label(value)}


def _is_label(value: Any) -> bool:
    """Return whether a dataclass's field is part of its structure, though it is not marked as static."""
    return isinstance(value, str) or (callable(value) and parts_of(value) is None)


def labels_of(tree: Any) -> list[Any]:
    """Return what a container holds beside its children."""
    if type(tree := _opened(tree)) is _Flattened:
        return [tree.rest]
    children = parts_of(tree) or ()
    return [getattr(tree, name, None) for name in getattr(tree, "__dataclass_fields__", ()) if name not in children]


def _rebuilt(tree: Any, keys: Iterable[Any], children: list[Any], is_skeleton: bool) -> Any:
    if isinstance(tree, (tuple, list)):
        return type(tree)(*children) if hasattr(tree, "_fields") else type(tree)(children)
    if type(tree) is _Flattened:
        unflatten_func = _registered[tree.kind][1]
        return _Flattened(tree.kind, children, tree.rest) if is_skeleton else unflatten_func(tree.rest, tuple(children))
    rebuilt = copy.copy(tree)
    for key, child in zip(keys, children, strict=True):
        if isinstance(tree, dict):
            rebuilt[key] = child
        else:
            object.__setattr__(rebuilt, key, child)
    return rebuilt


def with_children(tree: Any, children: list[Any]) -> Any:
    return _rebuilt(opened := _opened(tree), parts_of(opened) or (), children, False)


def tree_map(function: Callable[[Any], Any], tree: Any, depth: int = 0, is_skeleton: bool = False) -> Any:
    if tree is None:
        return None
    if isinstance(tree, Handle) or (children := parts_of(opened := _opened(tree))) is None:
        return function(tree)
    if depth == DEEPEST:
        raise error(ValueError, f"the containers are nested more than {DEEPEST} deep, or contain themselves")
    mapped = [tree_map(function, child, depth + 1, is_skeleton) for child in children.values()]
    return _rebuilt(opened, children, mapped, is_skeleton)


def flatten(tree: Any) -> tuple[list[Any], Any]:
    """Return the leaves, and a skeleton of the tree that holds none of them."""
    leaves = []

    def take(leaf: Any) -> object:
        leaves.append(leaf)
        return _LEAF

    return leaves, tree_map(take, tree, 0, True)


def unflatten(skeleton: Any, leaves: Iterable[Any]) -> Any:
    remaining = iter(leaves)
    if skeleton is _LEAF:
        return next(remaining)
    return tree_map(lambda _: next(remaining), skeleton)


def _describe(tree: Any) -> str:
    children = parts_of(tree := _opened(tree))
    if children is None:
        return "None" if tree is None else "a single value"
    kind = tree.kind if type(tree) is _Flattened else type(tree)
    return f"a {kind.__name__} of {len(children) if isinstance(tree, tuple | list | _Flattened) else list(children)}"


def flatten_like(skeleton: Any, tree: Any, what: str, *, spread: bool = False) -> list[Any]:
    """Return the values of a tree at a skeleton's leaves.

    None may stand for a whole branch, and so may any leaf if `spread`. Tuples and lists match each other.
    """
    own, other = parts_of(skeleton), parts_of(tree)
    if skeleton is None:
        return []
    if other is None and (own is None or tree is None or spread):
        return [tree] * len(flatten(skeleton)[0])
    if own is None or other is None or set(own) != set(other):
        raise error(ValueError, f"{what} has {_describe(tree)} where {_describe(skeleton)} is needed")
    return [leaf for key in own for leaf in flatten_like(own[key], other[key], what, spread=spread)]
