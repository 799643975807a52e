"""Einstein summation, as matrix products in a cheap order."""

from __future__ import annotations

import itertools
import math
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error, shown
from arrayx._numpy.results import deliver
from arrayx._numpy.windows import writable_diagonal
from arrayx._operands.arguments import as_int, as_tuple
from arrayx._operands.conversion import as_arrays, asarray
from arrayx._standard.data_types import result_type
from arrayx._standard.manipulation import moveaxis

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array, DTypeLike

    # A label is a letter's code, the user's own number, or for an axis under an ellipsis, its negative position.
    Labels = tuple[int, ...]
    Term = tuple[Array, Labels]

# With more operands than this, the best order takes too long to find, and a greedy one is used.
_MOST_FOR_SEARCH = 8


def _read_labels(text: str) -> list[Any]:
    parts = text.split("...")
    if len(parts) > 2 or not all(letter.isalpha() for letter in "".join(parts)):
        raise error(ValueError, f"subscripts are letters and at most one '...' for each operand, not {text!r}")
    return [*map(ord, parts[0]), *([..., *map(ord, parts[1])] if len(parts) == 2 else [])]


def _read_list(labels: Any) -> list[Any]:
    read = [label if label is ... else as_int(label) for label in as_tuple(labels)]
    if read.count(...) > 1 or any(label is not ... and label < 0 for label in read):
        raise error(
            ValueError, f"subscripts are numbers from 0 up and at most one '...' for each operand, not {shown(labels)}"
        )
    return read


def _parse(args: tuple[Any, ...]) -> tuple[tuple[Array, ...], list[Labels], Labels]:
    if len(args) < 2:
        raise error(ValueError, "needs subscripts and at least one operand")
    if isinstance(args[0], str):
        left, arrow, right = args[0].replace(" ", "").partition("->")
        arrays, given = as_arrays(*args[1:]), [_read_labels(text) for text in left.split(",")]
        wanted = _read_labels(right) if arrow else None
    else:
        arrays, given = as_arrays(*args[:-1:2]), [_read_list(labels) for labels in args[1::2]]
        wanted = _read_list(args[-1]) if len(args) % 2 else None
    if len(given) != len(arrays):
        raise error(ValueError, f"there are subscripts for {len(given)} operands, and {len(arrays)} operands")

    def spread(labels: list[Any], extra: int) -> Labels:
        return tuple(itertools.chain.from_iterable(range(-extra, 0) if label is ... else (label,) for label in labels))

    inputs = [spread(labels, x.ndim - len(labels) + 1) for x, labels in zip(arrays, given, strict=True)]
    for place, (x, labels) in enumerate(zip(arrays, inputs, strict=True)):
        if len(labels) != x.ndim:
            raise error(ValueError, f"operand {place} has shape {x.shape}, and {len(labels)} subscripts")
    every = [*itertools.chain(*inputs)]
    extra = -min([0, *every])
    if wanted is None:
        wanted = [..., *sorted(label for label in every if label >= 0 and every.count(label) == 1)]
    output = spread(wanted, extra)
    if len(set(output)) < len(output) or not set(output) <= set(every) or (extra and ... not in wanted):
        raise error(ValueError, "the output's subscripts must be distinct, come from the operands, and keep any '...'")
    return arrays, inputs, output


def _sizes(arrays: Sequence[Array], inputs: Sequence[Labels]) -> dict[int, int]:
    sizes: dict[int, int] = {}
    for x, labels in zip(arrays, inputs, strict=True):
        for label, length in zip(labels, x.shape, strict=True):
            is_repeated_unevenly = length != x.shape[labels.index(label)]
            if is_repeated_unevenly or (length != 1 and sizes.get(label, 1) not in (1, length)):
                shapes = ", ".join(str(x.shape) for x in arrays)
                raise error(ValueError, f"axes with the same subscript differ in length, in shapes {shapes}")
            sizes[label] = sizes.get(label, 1) if length == 1 else length
    return sizes


def _with_distinct_labels(x: Array, labels: Labels, sizes: dict[int, int]) -> Term:
    """Take the diagonals that repeated labels ask for, and drop the axes that only broadcast."""
    while repeated := [label for label in labels if labels.count(label) > 1]:
        pair = [i for i, label in enumerate(labels) if label == repeated[0]][:2]
        x = writable_diagonal(moveaxis(x, pair, (-2, -1)))
        labels = (*[label for i, label in enumerate(labels) if i not in pair], repeated[0])
    broadcast = [i for i, label in enumerate(labels) if x.shape[i] != sizes[label]]
    return ops.squeeze(x, broadcast), tuple(label for i, label in enumerate(labels) if i not in broadcast)


def _summed(term: Term, kept: set[int]) -> Term:
    x, labels = term
    axes = [i for i, label in enumerate(labels) if label not in kept]
    return ops.sum(x, axis=axes, dtype=x.dtype) if axes else x, tuple(label for label in labels if label in kept)


def _grouped(term: Term, *groups: Sequence[int]) -> Array:
    x, labels = term
    lengths = [math.prod(x.shape[labels.index(label)] for label in group) for group in groups]
    return ops.reshape(ops.permute_dims(x, [labels.index(label) for group in groups for label in group]), lengths)


def _contract(first: Term, second: Term, kept: set[int], sizes: dict[int, int]) -> Term:
    first, second = _summed(first, kept | set(second[1])), _summed(second, kept | set(first[1]))
    shared = [label for label in first[1] if label in second[1]]
    batch, inner = [label for label in shared if label in kept], [label for label in shared if label not in kept]
    rows, cols = ([label for label in term[1] if label not in shared] for term in (first, second))
    left, right = _grouped(first, batch, rows, inner), _grouped(second, batch, inner, cols)
    labels = (*batch, *rows, *cols)
    return ops.reshape(left @ right if inner else left * right, [sizes[label] for label in labels]), labels


@lru_cache(256)
def _order(inputs: tuple[Labels, ...], output: Labels, lengths: tuple[tuple[int, int], ...]) -> Any:
    """Return the operands' numbers in nested pairs, chosen to take few multiplications."""
    sizes = dict(lengths)

    @cache
    def labels_of(group: frozenset[int]) -> frozenset[int]:
        outside = set(output).union(*[labels for i, labels in enumerate(inputs) if i not in group])
        return frozenset(label for i in group for label in inputs[i] if label in outside)

    def work(first: frozenset[int], second: frozenset[int]) -> int:
        return math.prod(sizes[label] for label in labels_of(first) | labels_of(second))

    @cache
    def best(group: frozenset[int]) -> tuple[int, Any]:
        least, *others = sorted(group)
        choices = []
        for count in range(len(others)):
            for chosen in itertools.combinations(others, count):
                first = frozenset((least, *chosen))
                (cost, tree), (other_cost, other_tree) = best(first), best(group - first)
                choices.append((cost + other_cost + work(first, group - first), (tree, other_tree)))
        return min(choices, key=lambda choice: choice[0], default=(0, least))

    if len(inputs) <= _MOST_FOR_SEARCH:
        return best(frozenset(range(len(inputs))))[1]
    trees: dict[frozenset[int], Any] = {frozenset((i,)): i for i in range(len(inputs))}
    while len(trees) > 1:
        # Operands that share a subscript go first, as an outer product only grows.
        a, b = min(
            itertools.combinations(trees, 2), key=lambda p: (labels_of(p[0]).isdisjoint(labels_of(p[1])), work(*p))
        )
        trees[a | b] = trees.pop(a), trees.pop(b)
    return next(iter(trees.values()))


def contractions(operands: tuple[Any, ...]) -> list[tuple[int, ...]]:
    """Return the pairs that `einsum` contracts, as places in a list that loses them and gains their result."""
    arrays, inputs, output = _parse(operands)
    waiting: list[Any] = [*range(len(arrays))]
    steps: list[tuple[int, ...]] = []

    def visit(tree: Any) -> None:
        if not isinstance(tree, int):
            visit(tree[0]), visit(tree[1])  # type: ignore[func-returns-value]
            steps.append(tuple(sorted(map(waiting.index, tree))))
            waiting[:] = [*(each for each in waiting if each not in tree), tree]

    visit(_order(tuple(inputs), output, tuple(_sizes(arrays, inputs).items())))
    return steps or [(0,)]


def einsum(*operands: Any, out: Array | None = None, dtype: DTypeLike | None = None, optimize: Any = True) -> Array:
    """Return a sum of products in Einstein's notation: `einsum("ij,jk->ik", a, b)`, or `einsum(a, [0, 1], b, [1, 2])`.

    Operands are always contracted in pairs, in an order with few multiplications; `optimize` cannot change the result
    beyond rounding, and is not needed.

    >>> arrayx.einsum("ii", arrayx.eye(3))
    Array(3.)
    """
    arrays, inputs, output = _parse(operands)
    sizes, dtype = _sizes(arrays, inputs), result_type(*arrays) if dtype is None else dtype
    distinct = (_with_distinct_labels(x, labels, sizes) for x, labels in zip(arrays, inputs, strict=True))
    terms = [(asarray(x, dtype=dtype), labels) for x, labels in distinct]

    def evaluate(tree: Any) -> tuple[Term, set[int]]:
        if isinstance(tree, int):
            return terms[tree], {tree}
        (first, used), (second, also_used) = map(evaluate, tree)
        used |= also_used
        kept = set(output).union(*[labels for i, (_, labels) in enumerate(terms) if i not in used])
        return _contract(first, second, kept, sizes), used

    x, labels = _summed(evaluate(_order(tuple(t[1] for t in terms), output, tuple(sizes.items())))[0], set(output))
    return deliver(ops.permute_dims(x, [labels.index(label) for label in output]) if output else x[()], out)
