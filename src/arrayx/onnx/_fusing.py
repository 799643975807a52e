"""Chains of steps, as exporters spell them out, that one operator computes more exactly."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx.onnx._graphs import Step


def fused(steps: Sequence[Step]) -> list[Step]:
    """Replace the last step of each chain. The others are dropped later, unless something else needs them."""
    makers = {name: step for step in steps for name in step.outputs}

    def source(step: Step | None, operator: str) -> Step | None:
        maker = makers.get(step.inputs[0]) if step and step.inputs else None
        return maker if maker and maker.operator == operator else None

    def replaced(step: Step) -> Step:
        total = source(step, "ReduceSum") if step.operator == "Log" else None
        if total and (terms := source(total, "Exp")):
            return step._replace(
                operator="ReduceLogSumExp", inputs=(*terms.inputs, *total.inputs[1:]), options=total.options
            )
        return step

    return list(map(replaced, steps))
