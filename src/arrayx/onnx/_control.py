"""The operators that run graphs, look only at shapes, or hold several arrays."""

from __future__ import annotations

import itertools
from typing import Any

from arrayx import numpy as np
from arrayx import ops
from arrayx.onnx._graphs import Fixed, Graph, Scope, as_numbers, as_operand, fixed
from arrayx.onnx._operators import define, number, operator


def _shape_of(value: Any) -> list[int]:
    return list(map(int, (value.array if type(value) is Fixed else value).shape))


def _integers(values: Any) -> Any:
    return fixed(np.asarray, values, "int64")


@operator("Shape")
def _shape(x: Any, *, start: int = 0, end: int | None = None, scope: Scope) -> Any:
    return _integers(_shape_of(x)[start:end])


define("Size", lambda x, *, scope: fixed(ops.prod, _integers(_shape_of(x)).array))
define("Identity", lambda x, *, scope: x)


@operator("CastLike")
def _cast_like(x: Any, like: Any, *, saturate: int = 1, round_mode: str = "up", scope: Scope) -> Any:
    dtype = (like.array if type(like) is Fixed else like).dtype
    return fixed(ops.cast, x.array, dtype) if type(x) is Fixed else np.asarray(x, dtype)


def _is_true(value: Any) -> bool:
    return bool(number(as_numbers(value))) if type(value) is Fixed else bool(ops.reshape(value, ()))


@operator("If")
def _if(condition: Any, *, then_branch: Graph, else_branch: Graph, scope: Scope) -> tuple[Any, ...]:
    return tuple((then_branch if _is_true(condition) else else_branch).run((), scope))


@operator("Loop")
def _loop(most: Any = None, goes_on: Any = None, *carried: Any, body: Graph, scope: Scope) -> tuple[Any, ...]:
    """With no condition to start from, the body's is ignored."""
    state, count, has_condition = list(carried), len(carried), goes_on is not None
    stacks: list[list[Any]] = [[] for _ in body.outputs[1 + count :]]
    goes_on = goes_on if has_condition else fixed(np.asarray, True)
    for turn in itertools.count() if most is None else range(number(as_numbers(most))):
        if (has_condition or most is None) and not _is_true(goes_on):
            break
        goes_on, *results = body.run([_integers(turn), goes_on, *state], scope)
        state = results[:count]
        for stack, y in zip(stacks, results[count:], strict=True):
            stack.append(as_operand(y))
    if stacks and not stacks[0]:
        raise ValueError("a loop that stacks its results took no turn, so their shapes are not known")
    return *state, *map(ops.stack, stacks)


@operator("Scan")
def _scan(
    *inputs: Any, body: Graph, num_scan_inputs: int, scan_input_axes: Any = (), scan_input_directions: Any = (),
    scan_output_axes: Any = (), scan_output_directions: Any = (), opset: int, scope: Scope,
) -> tuple[Any, ...]:  # fmt: skip
    def padded(*settings: Any) -> Any:
        return zip(*[itertools.chain(each, itertools.repeat(0)) for each in settings], strict=False)

    if opset < 9:
        raise ValueError("the Scan of opset 8, with an axis of batches, is not supported")
    state, count = list(inputs[:-num_scan_inputs]), len(inputs) - num_scan_inputs
    layouts = zip(inputs[count:], padded(scan_input_axes, scan_input_directions), strict=False)
    scanned = [np.moveaxis(as_operand(x), axis, 0)[:: -1 if is_backward else 1] for x, (axis, is_backward) in layouts]
    stacks: list[list[Any]] = [[] for _ in body.outputs[count:]]
    for items in zip(*scanned, strict=True):
        results = body.run([*state, *items], scope)
        state = results[:count]
        for stack, y in zip(stacks, results[count:], strict=True):
            stack.append(as_operand(y))
    outputs = zip(stacks, padded(scan_output_axes, scan_output_directions), strict=False)
    return *state, *[np.stack(stack[:: -1 if is_backward else 1], axis) for stack, (axis, is_backward) in outputs]


@operator("SequenceInsert", reads="position")
def _insert(items: list[Any], x: Any, position: Any = None) -> list[Any]:
    place = len(items) if position is None else number(position)
    if abs(place) > len(items):
        raise IndexError(f"position {place} is out of bounds for a sequence of {len(items)}")
    return [*items[:place], x, *items[place:]]


@operator("SequenceErase", reads="position")
def _erase(items: list[Any], position: Any = -1) -> list[Any]:
    kept = list(items)
    del kept[-1 if position is None else number(position)]
    return kept


@operator("SplitToSequence", reads="split")
def _to_sequence(x: Any, split: Any = None, *, axis: int = 0, keepdims: int = 1) -> list[Any]:
    cuts = list(
        itertools.accumulate(split[:-1]) if type(split) is list else range(split or 1, x.shape[axis], split or 1)
    )
    return [part if keepdims or split else np.squeeze(part, axis) for part in np.split(x, cuts, axis)]


define("SequenceEmpty", lambda *, dtype=None: [])
define("SequenceConstruct", lambda *items, scope: list(map(as_operand, items)))
define("SequenceAt", lambda items, position: items[number(position)], reads="position")
define("SequenceLength", lambda items, *, scope: _integers(len(items)))
define("ConcatFromSequence", lambda items, *, axis, new_axis=0: (np.stack if new_axis else np.concatenate)(items, axis))
define("Optional", lambda x=None, *, type=None, scope: x)
define("OptionalGetElement", lambda x, *, scope: x)
define("OptionalHasElement", lambda x=None, *, scope: fixed(np.asarray, x is not None))
