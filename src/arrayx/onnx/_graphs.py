"""A graph as a list of steps, and running it.

A value is *fixed* if it follows from constants and shapes alone. Those are computed on the CPU and out of sight of any
trace, so that the sizes which a model works out are numbers by the time that an op needs them.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx._base.errors import error
from arrayx._dispatch.modes import apart_from_modes
from arrayx._operands.conversion import is_array
from arrayx.devices import CPU, as_device, default_device
from arrayx.onnx._operators import OPERATORS

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array


@dataclass(frozen=True, slots=True, eq=False)
class Fixed:
    array: Array


Scope = dict[str, Any]  # of arrays, `Fixed` ones, lists of arrays, and None


def as_operand(value: Any) -> Any:
    if type(value) is not Fixed:
        return value
    return value.array if as_device(None) is CPU else apart_from_modes(value.array.to_device, as_device(None))


def as_numbers(value: Any) -> Any:
    return (
        apart_from_modes(value.array.tolist) if type(value) is Fixed else value.tolist() if is_array(value) else value
    )


def fixed(function: Callable[..., Any], *args: Any, **options: Any) -> Any:
    def compute() -> Any:
        with default_device(CPU):
            return function(*args, **options)

    def marked(y: Any) -> Any:
        return Fixed(y) if is_array(y) else y

    results = apart_from_modes(compute)
    return tuple(map(marked, results)) if type(results) is tuple else marked(results)


class Step(NamedTuple):
    """One that has a `scope` among its options takes and returns values as they are in that."""

    operator: str
    name: str
    inputs: tuple[str, ...]  # an empty name stands for one that is left out
    outputs: tuple[str, ...]
    options: dict[str, Any]
    dying: tuple[str, ...] = ()  # the values that nothing later needs

    def run(self, scope: Scope) -> Any:
        function, _, read, is_random = OPERATORS[self.operator]
        values = [scope[name] if name else None for name in self.inputs]
        if "scope" in self.options:
            return function(*values, **self.options | {"scope": scope})
        if not is_random and all(x is None or type(x) is Fixed for x in values):
            args = [x and (as_numbers(x) if place in read else x.array) for place, x in enumerate(values)]
            return fixed(function, *args, **self.options)
        args = [as_numbers(x) if place in read else as_operand(x) for place, x in enumerate(values)]
        return function(*args, **self.options)


class Graph(NamedTuple):
    inputs: tuple[str, ...]
    constants: dict[str, Fixed]
    steps: tuple[Step, ...]
    outputs: tuple[str, ...]
    borrowed: frozenset[str]  # from the graphs around it

    def run(self, inputs: Sequence[Any], around: Scope) -> list[Any]:
        scope = {name: around[name] for name in self.borrowed} | self.constants
        scope.update(zip(self.inputs, inputs, strict=True))
        for step in self.steps:
            try:
                results = step.run(scope)
            except (ValueError, TypeError, IndexError, RuntimeError, ArithmeticError) as cause:
                cause.add_note(f"in the ONNX node {step.name!r}, of type {step.operator}")
                raise
            results = results if isinstance(results, tuple) else (results,)
            if any(step.outputs[len(results) :]):
                raise error(ValueError, f"the node {step.name!r} has more outputs than {step.operator} gives")
            scope.update(zip(step.outputs, results, strict=False))
            del results
            for name in step.dying:
                del scope[name]
        return [scope[name] for name in self.outputs]
