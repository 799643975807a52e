"""Exact higher derivatives of the square of a size, such as `abs(x)**2` or `norm(x)**2`.

A size has a kink at zero and its square has none, so the chain rule through the size cannot give the curvature there.
A power or a product of one size, perhaps times a constant, therefore takes its derivative straight from the square.
That is needed only where the derivative is itself differentiated.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx import ops
from arrayx._dispatch.levels import holds_anywhere, is_differentiated
from arrayx._operands.conversion import is_array
from arrayx._rules.elementwise import SMOOTH
from arrayx._rules.linear import with_axes_kept
from arrayx._rules.rule import conj, fit_cotangent, total
from arrayx._rules.zeros import marked_sum
from arrayx._transforms.cotangents import Detour

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array
    from arrayx._transforms.graph import Rewrap

POWERS = frozenset(("pow", "square", "multiply"))
_ROOTS = ("sqrt", "pow")
_SIZES = ("abs", "hypot", "euclidean_norm", *_ROOTS)
_SCALINGS = ("multiply", "divide", "negative", "cast")
FOLLOWED = frozenset((*POWERS, *_SIZES, *_SCALINGS))
TWINNED = ("abs", "euclidean_norm")
_MOST_SCALINGS = 4  # which bounds the search


class Size(NamedTuple):
    """An array that is `factor` times a size. `square` is the size's node, or the tangent of its square."""

    square: Any
    factor: Any = 1


def _is_size(name: str, args: Sequence[Any]) -> bool:
    return name in _SIZES and (name != "pow" or (not is_array(args[1]) and args[1] == 0.5))


def _scaled(size: Size | None, name: str, place: int, args: Sequence[Any]) -> Size | None:
    """Return a size after one of `_SCALINGS`, in which it is at `place`, and any other operand is a constant."""
    if size is None or (name == "divide" and place):
        return None
    if name in ("negative", "cast"):
        return Size(size.square, -size.factor) if name == "negative" else size
    return Size(size.square, size.factor * args[1 - place] if name == "multiply" else size.factor / args[1])


def _slope_by_square(name: str, sizes: Sequence[Size | None], args: Sequence[Any]) -> Any:
    """Return the derivative of a row's result by the square of the size that its operands are, or None."""
    if (size := sizes[0]) is None:
        return None
    if name == "multiply":
        return size.factor * sizes[1].factor if sizes[1] is not None and sizes[1].square is size.square else None
    exponent = 2 if name == "square" else args[1]
    if is_array(exponent) or type(exponent) is complex or not exponent >= 2:
        return None
    return size.factor**2 if exponent == 2 else exponent / 2 * args[0] ** (exponent - 2) * size.factor**2


def tangent_past_kink(name: str, sizes: Sequence[Size | None], args: Sequence[Any]) -> Array | None:
    """Return the tangent of a row's result, if that is a power of a size."""
    slope = _slope_by_square(name, sizes, args) if name in POWERS else None
    return None if slope is None or sizes[0] is None else ops.chain_forward(sizes[0].square, slope)


def size_of_result(
    name: str, sizes: Sequence[Size | None], tangents: Sequence[Array | None], args: Sequence[Any]
) -> Size | None:
    """Return what size a row's result is in forward mode, if it is one."""
    places = [i for i, t in enumerate(tangents) if t is not None]
    if name in _SCALINGS:
        return _scaled(sizes[places[0]], name, places[0], args) if len(places) == 1 else None
    if not _is_size(name, args) or not any(is_differentiated(args[i]) for i in places):
        return None
    if name in _ROOTS:
        return Size(ops.positive(tangents[0]))  # type: ignore[arg-type]
    terms = total(*[ops.real(ops.chain_forward(tangents[i], 2 * conj(args[i]))) for i in places])  # type: ignore[arg-type]
    assert terms is not None
    return Size(marked_sum(terms, *args[1:]) if name == "euclidean_norm" else terms)


def size_at(node: Any, rewrap: Rewrap, depth: int = 0) -> Size | None:
    if node is None or not node.is_steep or not hasattr(node, "rule") or node.hooks or node.parents is None:
        return None
    name, places = node.name, [i for i, parent in enumerate(node.parents) if parent is not None]
    if name in _SIZES:
        return Size(node) if places[0] == 0 or name == "hypot" else None
    if name not in _SCALINGS or len(places) > 1 or depth == _MOST_SCALINGS:
        return None
    size = size_at(node.parents[places[0]], rewrap, depth + 1)
    return size and _scaled(size, name, places[0], node.saved(rewrap)[1:])


def _are_twins(first: Any, second: Any) -> bool:
    """Return whether two nodes are the same call on the same array, as in `abs(x) * abs(x)`."""
    if first.name != second.name or first.name not in TWINNED or first.parents[0] is not second.parents[0]:
        return False
    (_, x, *options), (_, other, *other_options) = first.saved(None), second.saved(None)
    return options == other_options and (x is other or not holds_anywhere(x != other))  # a leaf may have been set


def past_kink(node: Any, g: Array, values: Sequence[Any], rewrap: Rewrap) -> Detour | None:
    """Return where a node's cotangent goes, if the node is a power of a size and its backward pass is recorded."""
    if not any(is_array(x) and x._tracker is not None and is_differentiated(x) for x in values):
        return None
    sizes = [size_at(parent, rewrap) for parent in node.parents]
    if len(sizes) == 2 and sizes[0] and sizes[1] and _are_twins(sizes[0].square, sizes[1].square):
        sizes[1] = Size(sizes[0].square, sizes[1].factor)
    if sizes[0] is None or not _is_size((size := sizes[0].square).name, (args := size.saved(rewrap)[1:])):
        return None
    if (slope := _slope_by_square(node.name, sizes, values[1:])) is None:
        return None
    to_square = fit_cotangent(ops.chain_carry(g, conj(slope)), size.shape, size.dtype, True)
    if size.name in _ROOTS:
        return Detour([(size.parents[0], to_square)])
    if size.name == "euclidean_norm":
        to_square = with_axes_kept(to_square, *args)
    pairs = zip(size.parents, args, strict=False)
    return Detour([(parent, SMOOTH[parent.is_steep](to_square, 2 * x)) for parent, x in pairs if parent is not None])
