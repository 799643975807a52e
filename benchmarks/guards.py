"""What it costs a compiled function to do what the function does: its guards, varying numbers, and many writes."""

import runpy
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import arrayx as xp

EXAMPLE = runpy.run_path(str(Path(__file__).resolve().parents[1] / "examples" / "generate_text.py"))
TURNS = 31


def seconds(call: Callable[[], object], count: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - start) / count


def pairs(first: Callable[[], float], second: Callable[[], float], turns: int = TURNS) -> list[tuple[float, float]]:
    """They take turns, so that drift in the machine's speed hits both alike."""
    return [(first(), second()) for _ in range(turns)]


def guards_of(compiled: Any, *args: Any) -> Callable[[], object]:
    """Return a call of all the guards of a function's trace, and of nothing else."""
    compiled(*args)
    holds = compiled._variants.kept[0].holds
    return lambda: holds([compiled._fun, args, {}])


def ten_names(kind: str) -> float:
    """Return the microseconds that all the guards of a function take, which reads ten globals of this kind."""
    names = [f"name{i}" for i in range(10)]
    scope = {name: {"numbers": 0.5, "arrays": xp.ones(4), "functions": xp.sin}[kind] for name in names}
    terms = [f"{name}(x)" if kind == "functions" else name for name in names]
    guards = guards_of(xp.compile(eval(f"lambda x: x + {' + '.join(terms)}", scope), fullgraph=True), xp.ones(4))
    return 1e6 * median(seconds(guards, 2000) for _ in range(TURNS))


def share_of_decoding() -> float:
    model, tokenizer = EXAMPLE["load"]("distilbert/distilgpt2")
    cache, prompt = model.new_cache(), tokenizer.encode("The capital of France is").ids
    model(xp.asarray(prompt), cache)
    step = xp.compile(lambda *args: model.logits(model(*args)[-1]), fullgraph=True)
    args = xp.asarray(prompt[:1]), cache, len(prompt)
    guards = guards_of(step, *args)
    return median(b / a for a, b in pairs(partial(seconds, partial(step, *args)), partial(seconds, guards)))


def varying_number() -> float:
    """Return the time of a sweep over a rate, as a share of the eager function's."""

    def f(x: xp.Array, rate: float) -> xp.Array:
        for _ in range(10):
            x = xp.tanh(x * rate) + 1
        return x

    def sweep(function: Callable[..., object]) -> float:
        return seconds(lambda: [function(x, time.perf_counter() % 1) for _ in range(100)])

    x, compiled = xp.ones(100), xp.compile(f, fullgraph=True)
    return median(a / b for a, b in pairs(partial(sweep, compiled), partial(sweep, f)))


def growth() -> float:
    """Return how much longer a first call takes, which writes to 8 times as many arrays."""

    def step(weights: list[xp.Array], gradients: list[xp.Array]) -> None:
        for weight, gradient in zip(weights, gradients, strict=True):
            weight -= 0.1 * gradient

    def first_call(count: int) -> float:
        arrays = [[xp.ones(3) for _ in range(count)] for _ in range(2)]
        return seconds(partial(xp.compile(step, fullgraph=True), *arrays))

    return median(a / b for a, b in pairs(partial(first_call, 800), partial(first_call, 100), 7))


def main() -> int:
    rows = [(f"guards of ten {kind}, us", ten_names(kind), 3.0) for kind in ("numbers", "arrays", "functions")]
    rows += [
        ("guards' share of a decoding step", share_of_decoding(), 0.05),
        ("a varying number, over eager's time", varying_number(), 1.0),
        ("first call for 8 times the arrays", growth(), 12.0),
    ]
    for title, figure, target in rows:
        print(f"{title:38}{figure:8.3f}   (at most {target})")
    return 0 if all(figure <= target for _, figure, target in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
