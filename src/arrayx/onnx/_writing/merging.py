"""One `GraphProto` from the operators of each trace. They must be the same but for numbers that follow from lengths."""

from __future__ import annotations

import functools
import itertools
from typing import TYPE_CHECKING, Any

import numpy
from onnx import helper

from arrayx import ops
from arrayx._dtypes import float64, int64, uint8
from arrayx._graph.buffers import key_of
from arrayx._operands.conversion import asarray, is_array
from arrayx.devices import CPU
from arrayx.onnx._tensors import CODES
from arrayx.onnx._writing.builder import Builder, Numbers, OneOf, Unexportable
from arrayx.onnx._writing.fitting import Length, Series, fitted

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence

    from arrayx._base.typing import Array
    from arrayx._dtypes import DType
    from arrayx.onnx._writing.builder import Operator, Value

_MOST_FITTED = 8  # elements of a constant
_ADVICE = (
    "; leave that axis fixed, or use array ops, `scan` or `cond` in place of Python's arithmetic and branches on it"
)


def bytes_of(x: Array) -> memoryview:
    dense = ops.cast(x if x.device is CPU else ops.transfer(x, CPU), x.dtype, row_major=True)
    return numpy.asarray(ops.bitcast(ops.reshape(dense, -1), uint8)).data


def outline(b: Builder, numbers: dict[Value, int] | None = None) -> list[Any]:
    """Return what must be the same in every trace."""
    known = {} if numbers is None else numbers

    def numbered(values: Iterable[Value]) -> list[Any]:
        return [(known.setdefault(x, len(known)), x.dtype, x.ndim) for x in values]

    def setting(value: Any) -> Any:
        if is_array(value) or type(value) is Numbers:
            return value.shape
        return outline(value, known) if type(value) is Builder else None if type(value) is OneOf else value

    steps: list[Any] = [["input", numbered(b.inputs)]]
    for each in b.operators:
        steps.append(
            [each.kind, numbered(each.inputs), numbered(each.outputs), list(map(setting, each.attributes.values()))]
        )
    return steps


def require_alike(first: list[Any], other: list[Any]) -> None:
    for one, two in itertools.zip_longest(first, other, fillvalue=["nothing"]):
        if one != two:
            what = f"another {one[0]}" if one[0] == two[0] else f"{two[0]} in place of {one[0]}"
            raise Unexportable(f"needs {what} when a dynamic axis has another length{_ADVICE}")


class Merger:
    """`weights` gets each stored array by its name, which is that in `state` if it is there."""

    def __init__(self, state: Mapping[Any, str], taken: Iterable[str]) -> None:
        self.weights: dict[str, Array] = {}
        self._state, self._taken, self._counter = state, set(taken), itertools.count()
        self._names: dict[Value, str] = {}
        self._stored: dict[Any, str] = {}
        self._nodes: list[Any] = []
        self._lengths: dict[Series, Length] = {}  # the latest that has each series
        self._computed: dict[Any, str] = {}

    def _fresh(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            name = f"{stem}_{next(self._counter)}"
        self._taken.add(name)
        return name

    def _node(self, kind: str, *inputs: str, **attributes: Any) -> str:
        self._nodes.append(helper.make_node(kind, inputs, [name := self._fresh(kind)], **attributes))
        return name

    def _store(self, key: Any, x: Array) -> str:
        if key not in self._stored:
            self._stored[key] = self._fresh(self._state.get(key, "constant"))
            self.weights[self._stored[key]] = x
        return self._stored[key]

    def _literal(self, items: Sequence[Any], shape: tuple[int, ...], dtype: DType) -> str:
        x = (
            ops.reshape(ops.stack([ops.full((), item, dtype=dtype, device=CPU) for item in items]), shape)
            if items
            else asarray([], dtype=dtype, device=CPU)
        )
        return self._store((bytes(bytes_of(x)), shape, dtype), x)

    def _formula(self, formula: Any) -> str:
        if type(formula) in (int, float):
            return self._literal([formula], (), int64 if type(formula) is int else float64)
        if (key := repr(formula)) not in self._computed:
            if type(formula) is Length:
                name = self._node("Gather", self._node("Shape", formula.value), self._formula(formula.axis))
            elif formula[0] == "Real":
                name = self._node("Cast", self._formula(formula[1]), to=CODES["float64"])
            else:
                name = functools.reduce(functools.partial(self._node, formula[0]), map(self._formula, formula[1:]))
            self._computed[key] = name
        return self._computed[key]

    def _numbers(self, each: list[Numbers], dtype: DType, tolerance: float) -> str:
        series, shape = list(zip(*[numbers.items for numbers in each], strict=True)), each[0].shape
        varying = [i for i, ys in enumerate(series) if len(set(map(repr, ys))) > 1]
        items = list(each[0].items)
        if len(varying) == 1 and all(numbers.may_infer for numbers in each):
            items[varying.pop()] = -1
        if not varying:
            return self._literal(items, shape, dtype)
        parts = []
        for i, ys in enumerate(series):
            if i not in varying:
                parts.append(self._literal([items[i]], (1,), dtype))
            elif (formula := fitted(ys, self._lengths, tolerance)) is None:
                raise Unexportable(f"computes a number from a dynamic axis in a way that cannot be followed{_ADVICE}")
            else:
                number = self._node("Cast", self._formula(formula), to=CODES[dtype.name])
                parts.append(self._node("Unsqueeze", number, self._literal([0], (1,), int64)))
        joined = self._node("Concat", *parts, axis=0)
        return joined if len(shape) == 1 else self._node("Reshape", joined, self._literal(shape, (len(shape),), int64))

    def _constant(self, each: list[Any], dtype: DType) -> str:
        first = each[0]
        if type(first) is Numbers:
            return self._numbers(each, dtype, 1e-12)
        if all(key_of(x) == key_of(first) or bytes_of(x) == bytes_of(first) for x in each):
            return self._store(key_of(first), first)
        if first.size > _MOST_FITTED:
            raise Unexportable(f"makes a constant whose values depend on a dynamic axis{_ADVICE}")
        numbers = [Numbers(tuple(ops.reshape(x, -1).tolist()), x.shape) for x in each]
        return self._numbers(numbers, dtype, 1e-12 if dtype is float64 else 3e-7)

    def _attribute(self, each: list[Any]) -> Any:
        if type(each[0]) is Builder:
            return self.graph(each)
        if type(each[0]) is not OneOf:
            return each[0]
        common = [choice for choice in each[0] if all(choice in other for other in each)]
        if not common:
            raise Unexportable(f"pads an image by an amount that depends on a dynamic axis{_ADVICE}")
        return common[0]

    def _define(self, values: Sequence[Value], name: str) -> str:
        self._names[values[0]] = name
        for axis, series in enumerate(zip(*[x.shape for x in values], strict=True)):
            if values[0].is_planned and len(set(series)) > 1:
                self._lengths.pop(series, None)
                self._lengths[series] = Length(name, axis)
        return name

    def _operator(self, each: Sequence[Operator], given: Mapping[Value, str]) -> None:
        kind, inputs, outputs, settings = each[0]
        results = list(zip(*[operator.outputs for operator in each], strict=True))
        if kind == "Constant":
            self._define(results[0], self._constant([other.attributes["value"] for other in each], outputs[0].dtype))
            return
        attributes = {key: self._attribute([other.attributes[key] for other in each]) for key in settings}
        names = [self._define(values, given.get(values[0]) or self._fresh(kind)) for values in results]
        self._nodes.append(helper.make_node(kind, [self._names[x] for x in inputs], names, **attributes))

    def graph(
        self, each: Sequence[Builder], names: Sequence[str] = (), axes: Mapping[Series, str] | None = None
    ) -> Any:
        """`names` are those of the inputs and outputs, and `axes` those of lengths, for the outermost graph."""
        first, outer = each[0], (self._nodes, self._lengths, self._computed)
        self._nodes, self._lengths, self._computed = [], dict(self._lengths), dict(self._computed)
        given = dict(zip([*first.inputs, *first.outputs], names, strict=False))
        inputs, outputs = (list(zip(*[getattr(b, side) for b in each], strict=True)) for side in ("inputs", "outputs"))
        for values in inputs:
            self._define(values, given.get(values[0]) or self._fresh("input"))
        for operators in zip(*[b.operators for b in each], strict=True):
            self._operator(operators, given)

        def declared(values: tuple[Value, ...]) -> Any:
            series = zip(*[x.shape for x in values], strict=True)
            shape = [ns[0] if len(set(ns)) == 1 else (axes or {}).get(ns) for ns in series]
            return helper.make_tensor_value_info(self._names[values[0]], CODES[values[0].dtype.name], shape)

        graph = helper.make_graph(
            self._nodes, self._fresh("graph"), [*map(declared, inputs)], [*map(declared, outputs)]
        )
        self._nodes, self._lengths, self._computed = outer
        return graph
