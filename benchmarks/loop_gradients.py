"""Times the gradients of the loops in `element_loops.py` against the loops themselves, both compiled."""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import element_loops
from npbench import load
from turns import best_times

import arrayx as xp
import arrayx.numpy

NAMES = "moving_average", "heat_by_elements", "product_by_elements", "elimination", "pair_forces", "rolling_moments"


def loss_of(program: Any) -> Any:
    return lambda *arrays: xp.sum(program(*[x.copy() for x in arrays]) ** 2)


def main(*chosen: str) -> None:
    programs = load(Path(element_loops.__file__), arrayx.numpy)
    print(f"{'ms':24}{'value':>10}{'gradient':>10}{'ratio':>8}")
    for name in chosen or NAMES:
        loss, arrays = loss_of(programs[name]), list(map(xp.asarray, element_loops.arguments()[name]))
        calls = [partial(xp.compile(f, fullgraph=True), *arrays) for f in (loss, xp.value_and_grad(loss))]
        value, gradient = best_times([partial(partial, call) for call in calls], budget=3)
        print(f"{name:24}{1e3 * value:10.2f}{1e3 * gradient:10.2f}{gradient / value:8.1f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
