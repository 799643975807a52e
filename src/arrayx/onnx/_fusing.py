"""Chains of steps, as exporters spell them out, that one operator computes more quickly or more exactly."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._dtypes import float32
from arrayx.onnx._graphs import as_numbers
from arrayx.onnx._operators import OPERATORS, operator

if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping, Sequence

    from arrayx.onnx._graphs import Fixed, Step

# A pattern is an operator and the patterns of its first inputs, a number or a list of one, or a name for any value.
# "Op as name" also gives its step a name. A name that starts with "#" is for a number.
_CENTRED = "Sub", "x", ("ReduceMean as mean", "x")
_SPREAD = "Sqrt", ("Add", ("ReduceMean as variance", ("Pow", _CENTRED, 2)), "#epsilon")
_LAYER_NORM = "Add", ("Mul", ("Div", _CENTRED, _SPREAD), "scale"), "bias"
_GATES = [("Add", ("Erf", scaled), 1) for scaled in (("Div", "x", math.sqrt(2)), ("Mul", "x", math.sqrt(0.5)))]
_GELUS = [
    pattern
    for gate in _GATES
    for pattern in (
        ("Mul", ("Mul", "x", gate), 0.5),
        ("Mul", ("Mul", "x", 0.5), gate),
        ("Mul", "x", ("Mul", gate, 0.5)),
    )
]
_SCORES = [*[(name, ("MatMul", "q", "k"), f"#{name}") for name in ("Div", "Mul")], ("MatMul", "q", "k")]
_ATTENTIONS = [
    ("MatMul", ("Softmax as softmax", terms), "v") for scores in _SCORES for terms in (("Add", scores, "mask"), scores)
]
# The end of the standard's own `Attention`, which gives zeros to a query that sees no key.
_MASKED = "Cast as inner", ("Add", ("Cast as first", ("MatMul", "q", "k")), "mask")
_IS_BLIND = "Equal", ("ReduceMax as top", "mask"), ("CastLike", [-math.inf])
_STANDARD = "MatMul", ("Where", _IS_BLIND, ("CastLike", [0]), ("Cast as last", ("Softmax as softmax", _MASKED))), "v"
_Found = dict[str, Any]


class _Matcher:
    def __init__(self, steps: Sequence[Step], constants: Mapping[str, Fixed]) -> None:
        self._makers, self._constants = {name: step for step in steps for name in step.outputs}, constants

    def _number(self, name: str) -> Any:
        constant = self._constants.get(name)
        return as_numbers(constant) if constant and not constant.array.ndim else None

    def _inputs(self, patterns: Sequence[Any], names: Sequence[str], found: _Found) -> Iterator[_Found]:
        if not patterns:
            yield found
        for more in self.matches(patterns[0], names[0], found) if patterns and names else ():
            yield from self._inputs(patterns[1:], names[1:], more)

    def matches(self, pattern: Any, name: str, found: _Found) -> Iterator[_Found]:
        if type(pattern) is str:
            value = self._number(name) if pattern[0] == "#" else name
            yield from [found | {pattern: value}] * (value is not None and found.get(pattern, value) == value)
        elif type(pattern) is list:
            constant = self._constants.get(name)
            yield from [found] * bool(constant and constant.array.shape == (1,) and as_numbers(constant) == pattern)
        elif type(pattern) is not tuple:
            number = self._number(name)
            yield from [found] * (type(number) in (int, float) and math.isclose(number, pattern, rel_tol=1e-7))
        elif step := self._makers.get(name):
            kind, _, alias = pattern[0].partition(" as ")
            orders = [step.inputs, *[step.inputs[::-1]] * (kind in ("Add", "Mul"))]
            for names in orders if step.operator == kind and found.get(alias, step) is step else ():
                yield from self._inputs(pattern[1:], names, found | {alias: step} if alias else found)

    def first(self, patterns: Sequence[Any], step: Step) -> _Found | None:
        return next((found for each in patterns for found in self.matches(each, step.outputs[0], {})), None)

    def _takes_last_axis(self, step: Step) -> bool:
        given = self._constants.get(step.inputs[1]) if len(step.inputs) > 1 else None
        return (as_numbers(given) if given else step.options.get("axes")) == [-1] and step.options.get(
            "keepdims", 1
        ) == 1

    def replaced(self, step: Step) -> Step:
        def made(kind: str, *inputs: str, **options: Any) -> Step:
            return step._replace(operator=kind, inputs=inputs, options=options)

        if step.operator not in ("Log", "Add", "Mul", "MatMul") or len(step.outputs) != 1:
            return step
        if f := self.first([("Log", ("ReduceSum as sum", ("Exp", "x")))], step):
            return made("ReduceLogSumExp", f["x"], *f["sum"].inputs[1:], **f["sum"].options)
        if (f := self.first([_LAYER_NORM], step)) and all(
            self._takes_last_axis(f[each]) for each in ("mean", "variance")
        ):
            return made("LayerNormalization", f["x"], f["scale"], f["bias"], epsilon=f["#epsilon"], outputs=1)
        if f := self.first(_GELUS, step):
            return made("Gelu", f["x"])
        if (f := self.first(_ATTENTIONS, step)) and f.get("#Div") != 0:
            scale = f.get("#Mul", 1) / f.get("#Div", 1)
            return made(
                "Attending", f["q"], f["k"], f["v"], f.get("mask", ""), scale=scale, softmax=f["softmax"].options
            )
        if (f := self.first([_STANDARD], step)) and self._takes_last_axis(f["top"]):
            first, inner, last = (f[each].options.get("to") for each in ("first", "inner", "last"))
            if first is last and (inner is first or inner is float32):
                return made(
                    "Attending", f["q"], f["k"], f["v"], f["mask"], scale=1, softmax=f["softmax"].options, to=first
                )
        return step


@operator("Attending")
def _attending(q: Any, k: Any, v: Any, mask: Any, *, scale: float, softmax: dict[str, Any], to: Any = None) -> Any:
    """`k` is transposed. Before opset 13, the default axis of a softmax is 1. `to` is the standard's cast."""
    ndim, axis = q.ndim, softmax.get("axis", -1 if softmax.get("opset", 13) >= 13 else 1)
    fits = ndim == k.ndim == v.ndim > 2 and q.shape[:-2] == k.shape[:-2] == v.shape[:-2] and axis in (-1, ndim - 1)
    if fits and mask is not None:
        pairs = zip(mask.shape[::-1], (k.shape[-1], *q.shape[-2::-1]), strict=False)
        fits = mask.ndim <= ndim and all(n == 1 or n == m for n, m in pairs)
    if fits and (to is None or to is q.dtype):
        return ops.attention(q, k.mT, v, 0 if mask is None else mask, scale, False)
    scores = ops.cast(q @ k, to) if to else q @ k * scale
    weights = OPERATORS["Softmax"].function(scores if mask is None else scores + mask, **softmax)
    return (ops.where(ops.max(mask, axis=-1, keepdims=True) == -math.inf, 0, weights) if to else weights) @ v


def fused(steps: Sequence[Step], constants: Mapping[str, Fixed]) -> list[Step]:
    """Replace the last step of each chain. The others are dropped later, unless something else needs them."""
    return list(map(_Matcher(steps, constants).replaced, steps))
