"""The trees that loops carry and that bodies return, as flat lists of arrays."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error
from arrayx._ffi import set_scalar
from arrayx._operands.conversion import as_operand, asarray, is_array, is_weak
from arrayx._transforms.arguments import as_leaves
from arrayx._transforms.trees import flatten, labels_of, parts_of, unflatten

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array
    from arrayx._dtypes import DType
    from arrayx._rules.rule import Shaped
    from arrayx.devices import Device

_KINDS = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}


def fresh(x: Array, like: object) -> Array:
    """Return a row-major copy, which is a scalar if `like` is one or is true."""
    return set_scalar(ops.cast(x, x.dtype, row_major=True), like)


def described(x: Shaped) -> str:
    return f"{x.dtype}{list(x.shape)}"


def _outline(tree: Any) -> str:
    children = parts_of(tree)
    if children is None:
        return "None" if tree is None else "*"
    if isinstance(tree, tuple | list):
        return f"({', '.join(map(_outline, children.values()))}{',' * (len(children) == 1)})"
    return f"{{{', '.join(f'{key!r}: {_outline(child)}' for key, child in children.items())}}}"


def _gather(skeleton: Any, tree: Any, leaves: list[Any]) -> bool:
    own, other = parts_of(skeleton), parts_of(tree)
    if own is None or other is None:
        leaves += [tree] * (skeleton is not None)
        return own is other and (skeleton is None) == (tree is None)
    if own.keys() != other.keys() or (
        not isinstance(tree, tuple | list | dict) and labels_of(skeleton) != labels_of(tree)
    ):
        return False
    return all(_gather(child, other[key], leaves) for key, child in own.items())


def leaves_like(skeleton: Any, tree: Any, what: str, other: str) -> list[Any]:
    """Return the leaves of a tree that must have some structure. Tuples and lists match each other."""
    leaves: list[Any] = []
    if not _gather(skeleton, tree, leaves):
        raise error(TypeError, f"{what} has the structure {_outline(tree)}, but {other} has {_outline(skeleton)}")
    return leaves


def _path(skeleton: Any, place: int) -> str:
    for key, child in (parts_of(skeleton) or {}).items():
        if place < (count := len(flatten(child)[0])):
            return f"[{key!r}]{_path(child, place)}"
        place -= count
    return ""


def _holds(dtype: DType, number: Any) -> bool:
    return _KINDS[dtype.kind] >= (
        0 if type(number) is bool else 1 if type(number) is int else 2 + (type(number) is complex)
    )


class Carry:
    """A Python float takes the dtype of the floating arrays beside it. Any number may then take the body's, once."""

    def __init__(self, init: Any, beside: Sequence[Array] = ()) -> None:
        leaves, self.skeleton = flatten(init)
        self._is_weak = list(map(is_weak, leaves))
        arrays = [*filter(is_array, leaves), *beside]
        dtypes = [x.dtype for x in arrays if x.dtype.kind == "f"]
        for place, leaf in enumerate(leaves):
            if arrays and self._is_weak[place]:
                is_alike = type(leaf) is float and dtypes and all(dtype is dtypes[0] for dtype in dtypes)
                made = asarray(leaf, dtype=dtypes[0] if is_alike else None, device=arrays[0].device)
                leaves[place] = set_scalar(made, True)
        self.first = as_leaves(leaves, "the carry")[0]
        self.device = next((x.device for x in (*self.first, *arrays)), None)

    def tree(self, arrays: Sequence[Array]) -> Any:
        return unflatten(self.skeleton, arrays)

    def checked(self, tree: Any, given: Sequence[Array]) -> list[Array]:
        """Return the leaves of what a body made of the given ones."""
        leaves = leaves_like(self.skeleton, tree, "the carry that the body returns", "the initial one")
        for place, (y, x) in enumerate(zip(leaves, given, strict=True)):
            if not is_array(y):
                y = asarray(y, dtype=x.dtype if _holds(x.dtype, y) else None, device=x.device) if is_weak(y) else y
                (y,), _ = as_leaves(y, "the carry")
                leaves[place] = y
            if y.shape == x.shape and y.dtype is x.dtype and y.device is x.device:
                continue
            if y.device is not x.device:
                raise error(ValueError, f"the body moves the carry{_path(self.skeleton, place)} to '{y.device}'")
            is_first = self._is_weak[place] and x.dtype is self.first[place].dtype
            if y.shape != x.shape or not (is_first and _KINDS[y.dtype.kind] >= _KINDS[x.dtype.kind]):
                raise error(
                    TypeError,
                    f"the body turns the carry{_path(self.skeleton, place)} from {described(x)} into {described(y)}; a "
                    "carry keeps its shape and its dtype, so start with those, or convert the result with astype()",
                )
        return leaves


class Results:
    """What each turn or each branch returns, which must be like the first."""

    def __init__(self, what: str, other: str) -> None:
        self._what, self._other = what, other
        self.skeleton: Any = None
        self._is_set = False

    def forget(self) -> None:
        self.skeleton, self._is_set = None, False

    def leaves(self, tree: Any, device: Device | None) -> list[Array]:
        if self._is_set:
            leaves = leaves_like(self.skeleton, tree, self._what, self._other)
        else:
            (leaves, self.skeleton), self._is_set = flatten(tree), True
        if all(map(is_array, leaves)):
            return leaves
        return as_leaves([as_operand(y, device) if is_weak(y) else y for y in leaves], self._what)[0]

    def require_alike(self, new: Sequence[Any], old: Sequence[Any]) -> None:
        for place, (y, x) in enumerate(zip(new, old, strict=True)):
            if (y.shape, y.dtype, y.device) != (x.shape, x.dtype, x.device):
                raise error(
                    TypeError,
                    f"{self._what}{_path(self.skeleton, place)} is {described(y)} on '{y.device}', but {self._other} "
                    f"is {described(x)} on '{x.device}'",
                )
