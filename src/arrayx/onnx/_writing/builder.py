"""Operators for one set of lengths, in the dtypes for which runtimes have them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx._dtypes import as_dtype, int64
from arrayx._dtypes import bool as bool_
from arrayx.onnx._tensors import CODES

if TYPE_CHECKING:
    from arrayx._base.typing import Array
    from arrayx._dtypes import DType
    from arrayx.devices import Device

OPSET = 20
COMPLEX = "uses complex numbers, with which ONNX cannot compute"

_HALVES = {"float16": "float32", "bfloat16": "float32"}
_NARROW = _HALVES | dict.fromkeys(("bool", "int8", "uint8", "int16", "uint16"), "int32") | {"uint32": "int64"}
_MODULAR = _NARROW | {"uint64": "int64"}
# The dtype in which an operator computes for each that it lacks. The result is cast back.
_WIDER = {
    **dict.fromkeys(("Abs", "Div", "Mod", "Max", "Min", "Equal", "Less", "LessOrEqual"), _NARROW),
    **dict.fromkeys(("ReduceMax", "ReduceMin", "ArgMax", "ArgMin", "TopK"), _NARROW),
    **dict.fromkeys(("Add", "Sub", "Mul", "Neg", "Where", "MatMul", "ReduceSum", "ReduceProd", "CumSum"), _MODULAR),
    **dict.fromkeys(("Expand", "ScatterElements", "Pad"), _MODULAR),
    "BitShift": {"uint16": "uint32"},
}
_MOVES = {"Reshape", "Transpose", "Slice", "Squeeze", "Unsqueeze", "Concat", "Gather", "GatherND", "Identity"}
_RESULTS = dict.fromkeys(("Equal", "Less", "LessOrEqual", "IsNaN"), bool_) | dict.fromkeys(("ArgMax", "ArgMin"), int64)
_OPERANDS = {"Where": (1, 2), "ScatterElements": (0, 2), "Pad": (0, 2)}  # the places of the inputs that share a dtype


class Unexportable(Exception):
    """The message completes "the function ..."."""


class Value:
    """Its shape holds only if it is planned."""

    def __init__(self, dtype: DType, shape: tuple[int, ...] = (), is_planned: bool = False) -> None:
        self.dtype, self.shape, self.is_planned = dtype, shape, is_planned

    @property
    def ndim(self) -> int:
        return len(self.shape)


class Numbers(NamedTuple):
    """A small constant, which may turn out to depend on lengths."""

    items: tuple[Any, ...]
    shape: tuple[int, ...]
    may_infer: bool = False  # whether one item may be written as -1


class OneOf(tuple[Any, ...]):
    """Values of an attribute that are all right for these lengths, the best first."""


class Operator(NamedTuple):
    kind: str
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    attributes: dict[str, Any]


@dataclass(eq=False)
class Builder:
    """A graph, or the body of a loop or a branch."""

    device: Device
    folds: bool  # whether ops on constants run while they are traced
    inputs: list[Value] = field(default_factory=list)
    operators: list[Operator] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    checks: list[Value] = field(default_factory=list)  # zeros, whose computation fails where the graph does not hold

    def body(self, *inputs: Value) -> Builder:
        return Builder(self.device, self.folds, list(inputs))

    def add(self, kind: str, inputs: Any, *dtypes: DType, **attributes: Any) -> tuple[Value, ...]:
        self.operators.append(Operator(kind, tuple(inputs), outputs := tuple(map(Value, dtypes)), attributes))
        return outputs

    def constant(self, value: Array | Numbers, dtype: DType) -> Value:
        if dtype.kind == "c":
            raise Unexportable(COMPLEX)
        return self.add("Constant", (), dtype, value=value)[0]

    def cast(self, x: Any, dtype: DType) -> Value:
        """`x` may also be a number, or a sequence of them."""
        if type(x) is Value:
            return x if x.dtype is dtype else self.add("Cast", (x,), dtype, to=CODES[dtype.name])[0]
        numbers = Numbers(tuple(x), (len(x),)) if isinstance(x, list | tuple) else Numbers((x,), ())
        return self.constant(numbers, dtype)

    def reshape(self, x: Value, shape: Any) -> Value:
        target = self.constant(Numbers(tuple(shape), (len(shape),), -1 not in shape and 0 not in shape), int64)
        return self.op("Reshape", x, target, allowzero=1)

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> Value:
        """Add an operator with one result. A number takes the dtype of the other operands, or for a setting int64."""
        has_settings = kind in _MOVES - {"Concat"} or kind.startswith("Reduce") or kind in ("Expand", "CumSum")
        places = (0,) if has_settings else _OPERANDS.get(kind, range(len(inputs)))
        dtype = next(inputs[i].dtype for i in places if type(inputs[i]) is Value)
        wider = widened(kind, dtype)
        given = [
            self.cast(x, wider) if i in places else x if type(x) is Value else self.cast(x, int64)
            for i, x in enumerate(inputs)
        ]
        (y,) = self.add(kind, given, _RESULTS.get(kind, wider), **attributes)
        return self.cast(y, _RESULTS.get(kind, dtype))

    def check(self, fails: Value) -> None:
        """An index out of range is the one way to make a runtime raise."""
        self.checks.append(self.op("Gather", self.cast([0], int64), self.cast(fails, int64)))

    def finish(self, outputs: list[Value]) -> Builder:
        """Give each output a name of its own, make the last wait for the checks, and drop what nothing needs."""
        last = outputs[-1]
        for zero in self.checks:
            last = self.op("Reshape", last, self.op("Add", self.add("Shape", (last,), int64)[0], zero), allowzero=1)
        self.outputs = [self.op("Identity", y) for y in (*outputs[:-1], last)]
        for y, source in zip(self.outputs, outputs, strict=True):
            y.shape, y.is_planned = source.shape, source.is_planned
        needed, kept = set(self.outputs), []
        for operator in reversed(self.operators):
            if needed.intersection(operator.outputs):
                kept.append(operator)
                needed.update(_read_by(operator))
        self.operators = kept[::-1]
        return self


def widened(kind: str, dtype: DType) -> DType:
    return dtype if kind in _MOVES else as_dtype(_WIDER.get(kind, _HALVES).get(dtype.name, dtype.name))


def _read_by(operator: Operator) -> list[Value]:
    bodies = [each for each in operator.attributes.values() if type(each) is Builder]
    return [*operator.inputs, *[x for body in bodies for inner in body.operators for x in _read_by(inner)]]
