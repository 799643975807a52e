"""Guesses at how the shape of a row's result follows from lengths that vary.

Nothing rests on a guess: the tracer drops one that is wrong for the traced call, and each later call checks those that
were used. A good one tells the axes that keep their length, so that what follows can fuse.
"""

from __future__ import annotations

import math
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.sizes import Size, is_symbol, replaced, with_examples
from arrayx._graph import nodes
from arrayx._graph.nodes import FILLS, Node
from arrayx._table import ROWS
from arrayx.backend import CORE
from arrayx.devices import META

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array
    from arrayx._graph.symbols import Symbols

    Lengths = Sequence[Any]  # each an integer, a `Size`, or None where there is no guess
    LengthsOf = Callable[[Node], Any]

_FIRST_TRIAL, _BETWEEN_TRIALS = 1009, 210  # lengths that stand for the symbols


def settings_of(op: Any, kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """Return the arguments that follow a node's own in a call of the core."""
    return (bool(kwargs["copy"]),) if op is ops.reshape else tuple(kwargs.values())


def form_of_row(node: Node, args: Sequence[Any]) -> Any:
    """Plan a node's row for other arguments, whose arrays are on `meta`."""
    given = [*args, *settings_of(node.op, node.kwargs)]
    if ROWS[node.name].kind == "defdevice":
        given[-1] = META
    return getattr(CORE, node.name)(*given)


def is_laid_out_alike(first: Array, second: Array) -> bool:
    steps = zip(first.shape, first._strides, second._strides, strict=True)
    return first.shape == second.shape and all([n < 2 or a == b for n, a, b in steps])  # noqa: C419


def _as_shape(shape: Any) -> tuple[Any, ...]:
    return shape if type(shape) is tuple else (shape,)


def _broadcast(shapes: Sequence[Lengths], example: tuple[int, ...]) -> list[Any]:
    lengths = []
    for axis in range(-len(example), 0):
        met = [own[axis] for own in shapes if len(own) >= -axis and with_examples(own[axis]) == example[axis]]
        sizes = [length for length in met if type(length) is Size]
        is_fixed = not sizes or (len(sizes) < len(met) and example[axis] != 1)
        lengths.append(example[axis] if is_fixed else sizes[0])
    return lengths


def _bound(bound: Any, length: Any) -> Any:
    value, limit = with_examples((bound, length))
    return length if value > limit else bound if value >= 0 else bound + length if value >= -limit else 0


def _sliced(part: slice, length: Any) -> Any:
    start, stop, step = part.start, part.stop, part.step
    if not any(map(is_symbol, (start, stop, step, length))):
        return len(range(length)[part])
    if is_symbol(step) or step not in (None, 1, -1):
        return None
    if start is None and stop is None:
        return length
    if step == -1:
        return None
    count = (length if stop is None else _bound(stop, length)) - (0 if start is None else _bound(start, length))
    return None if is_symbol(count) else count  # one that is read from the view holds for any clamping


def _subview(lengths: Lengths, key: Any) -> list[Any]:
    parts, made, remaining = _as_shape(key), list[Any](), iter(lengths)
    for part in parts:
        if part is None:
            made.append(1)
        elif part is ...:
            made += [next(remaining) for _ in range(len(lengths) - sum(p is not None for p in parts) + 1)]
        elif type(part) is slice:
            made.append(_sliced(part, next(remaining)))
        else:
            next(remaining)
    return [*made, *remaining]


def _reshaped(symbols: Symbols, lengths: Lengths, shape: tuple[Any, ...]) -> list[Any]:
    given = [length for length in shape if with_examples(length) >= 0]
    if len(given) == len(shape):
        return given
    rest = symbols.quotient(math.prod(lengths), math.prod(given))
    if rest is None:  # two symbols may stand for one length
        alike = {length.value: length for length in lengths if type(length) is Size}
        given = [alike.get(length.value, length) if type(length) is Size else length for length in given]
        rest = symbols.quotient(math.prod(lengths), math.prod(given))
    return [length if with_examples(length) >= 0 else rest for length in shape]


def _joined(shapes: Sequence[Lengths], axis: int | None, example: tuple[int, ...]) -> list[Any]:
    if axis is None:
        return [sum(map(math.prod, shapes))]
    lengths = _broadcast(shapes, example)
    lengths[axis] = sum(own[axis] for own in shapes)
    return lengths


def _counted(start: Any, stop: Any, step: Any) -> Any:
    is_plain = (
        type(step) is int
        and step == 1
        and all(type(end) in (int, Size) for end in (start, 0 if stop is None else stop))
    )
    return (start if stop is None else stop - start) if is_plain else None


def _tried(node: Node, args: tuple[Any, ...], lengths_of: LengthsOf, name_of: Callable[[Size], Any]) -> list[Lengths]:
    """Plan a row with a rare length for each symbol, and see where those turn up."""
    trials, sizes = dict[Any, int](), dict[int, Size]()

    def trial(size: Size) -> int:
        if (name := name_of(size)) is None:
            return size.value  # type: ignore[no-any-return]
        sizes.setdefault(length := trials.setdefault(name, _FIRST_TRIAL + _BETWEEN_TRIALS * len(trials)), size)
        return length

    def planned(arg: Any) -> Any:
        if type(arg) is not Node:
            return trial(arg) if type(arg) is Size else arg.value
        return CORE.empty(replaced(lengths_of(arg), trial, is_symbol), arg._form.dtype, META)

    given = replaced(args, planned, lambda arg: type(arg) is Node or is_symbol(arg))
    pairs = zip(_as_shape(form_of_row(node, given)), _as_shape(node._form), strict=True)
    return [
        [sizes.get(n, own if n == own else None) for n, own in zip(plan.shape, form.shape, strict=True)]
        for plan, form in pairs
    ]


def _stated(symbols: Symbols, node: Node, args: tuple[Any, ...], lengths_of: LengthsOf) -> Lengths | None:
    name, example = node.name, node.shape or ()
    if node.op is nodes.draw or name in (*FILLS, "philox"):
        return _as_shape(args[0])
    if name == "broadcast_to":
        return _as_shape(args[1])
    if name == "strided":
        return *lengths_of(args[0])[:-1], *_as_shape(args[1])
    if name == "subview":
        return _subview(lengths_of(args[0]), args[1])
    if name == "reshape":
        return _reshaped(symbols, lengths_of(args[0]), _as_shape(args[1]))
    if name == "concat":
        return _joined(list(map(lengths_of, args[0])), node.kwargs["axis"], example)
    if name == "arange":
        return [_counted(*args)]
    if name == "coordinates":
        return example[0], None
    if name in ROWS and ROWS[name].formula:
        return _broadcast([lengths_of(arg) for arg in args if type(arg) is Node], example)
    return None


def guess(symbols: Symbols, node: Node, args: tuple[Any, ...], lengths_of: LengthsOf) -> list[Lengths]:
    """Return the lengths of each of a node's results. `args` are its own, with symbols in place of their nodes."""
    if (stated := _stated(symbols, node, args, lengths_of)) is not None:
        return [stated]
    if getattr(ops, node.name, None) is node.op and not ROWS[node.name].needs:
        # The row may want some of the symbols to be equal, or to be 1.
        for name_of in (lambda n: n.terms, lambda n: n.value, lambda n: None if n.value == 1 else n.value):
            with suppress(ValueError, IndexError, MemoryError, OverflowError):
                return _tried(node, args, lengths_of, name_of)
    return [[None] * form.ndim for form in _as_shape(node._form)]
