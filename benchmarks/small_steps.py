"""Work on single numbers: each kind of step beside NumPy, and a gradient through many beside PyTorch."""

import sys
import timeit
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from typing import Any

import numpy
from turns import best_times

import arrayx.numpy

LEAST = 1.5
CALLS = 5000
SETUP = (
    "a = np.ones((60, 60)); c = a.copy(); v = np.ones(40); s = a[1, 2]; alpha = numpy.float64(1.5); i = 3; n = 20; "
    "rng = np.random.default_rng(0)"
)
STEPS = (
    *("a[i, n]", "a[i, n] = s", "a[i, :n]", "s * s", "v * alpha", "alpha * v", "v + v", "c[i, :n] += a[:n, i]"),
    *("np.dot(v, v)", "np.sqrt(s)", "np.asarray([s, s, s])", "rng.random()", "rng.normal()", "np.random.rand()"),
    "np.random.randint(9)",
)


def predator_prey(m: Any, p: Any, times: Any) -> Any:
    """Return how far a Runge-Kutta solution of the Lotka-Volterra equations lies from a cosine."""

    def rate(y: Any) -> Any:
        return m.stack([p[0] * y[0] - p[1] * y[0] * y[1], p[2] * y[0] * y[1] - p[3] * y[1]])

    y, loss = m.ones(2, dtype=m.float64), m.zeros((), dtype=m.float64)
    for t in times:
        k1 = rate(y)
        k2 = rate(y + 0.0025 * k1)
        k3 = rate(y + 0.0025 * k2)
        k4 = rate(y + 0.005 * k3)
        y = y + 0.005 / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        loss = loss + m.sum((y - m.cos(t)) ** 2)
    return loss


def gradient(m: Any) -> Any:
    p = m.asarray([1.5, 1.0, 1.0, 3.0], dtype=m.float64).requires_grad_()
    predator_prey(m, p, m.linspace(0, 10, 2000, dtype=m.float64)).backward()
    return p.grad


def timed_gradient(library: str) -> tuple[float, list[float]]:
    """Each library has a process of its own, as the cycle collector would otherwise visit the other's objects too."""
    m = import_module(library)
    values = gradient(m).tolist()
    return best_times([partial(partial, gradient, m)], rounds=2, budget=9)[0], values


def stepping(step: str, np: Any) -> Any:
    return partial(timeit.Timer(step, SETUP, globals={"np": np, "numpy": numpy}).timeit, CALLS)


def main() -> int:
    print(f"{'':26}{'NumPy ns':>10}{'arrayx ns':>10}")
    for step in STEPS:
        times = best_times([partial(stepping, step, np) for np in (numpy, arrayx.numpy)])
        print(f"{step:26}", *(f"{each / CALLS * 1e9:9.0f}" for each in times))
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as processes:
        found = list(processes.map(timed_gradient, ("torch", "arrayx") * 3))
    numpy.testing.assert_allclose(found[0][1], found[1][1], rtol=1e-9)
    theirs, ours = (min(seconds for seconds, _ in found[i::2]) for i in range(2))
    print(f"A gradient through 2,000 steps: PyTorch {theirs:.2f} s, arrayx {ours:.2f} s, speed-up {theirs / ours:.2f}")
    return theirs / ours < LEAST


if __name__ == "__main__":
    sys.exit(main())
