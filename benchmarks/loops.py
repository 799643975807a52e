"""Time loops with small state, and their gradients, under `compile` beside `jax.jit`, and check that they agree.

JAX gets a `scan`. So does arrayx, or with the argument `python`, a plain `for`.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from statistics import geometric_mean
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import arrayx as xp

RNG = np.random.default_rng(0)
MEAN_TARGET, ROW_TARGET, START_TARGET = 2, 0.7, 4


# A program takes the namespace, `fold(step, state, xs)`, which gives the last state, and its arguments.


def predator_prey(m: Any, fold: Any, p: Any, ts: Any) -> Any:
    def rate(y: Any) -> Any:
        return m.stack([p[0] * y[0] - p[1] * y[0] * y[1], p[2] * y[0] * y[1] - p[3] * y[1]])

    def step(state: Any, t: Any) -> Any:
        y, loss = state
        k1 = rate(y)
        k2 = rate(y + 0.0025 * k1)
        k3 = rate(y + 0.0025 * k2)
        k4 = rate(y + 0.005 * k3)
        y = y + 0.005 / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        return y, loss + m.sum((y - m.cos(t)) ** 2)

    return fold(step, (m.ones(2), m.zeros(())), ts)[1]


def kalman_likelihood(m: Any, fold: Any, a: Any, observations: Any) -> Any:
    def step(state: Any, z: Any) -> Any:
        x, p, loss = state
        x, p = a @ x, a @ p @ a.T + 0.1 * m.eye(4)
        spread, miss = p[0, 0] + 0.5, z - x[0]
        gain = p[:, 0] / spread
        return x + gain * miss, p - gain[:, None] * p[0], loss + m.log(spread) + miss**2 / spread

    return fold(step, (m.zeros(4), m.eye(4), m.zeros(())), observations)[2]


def volatility(m: Any, fold: Any, p: Any, returns: Any) -> Any:
    def step(state: Any, r: Any) -> Any:
        variance, loss = state
        return p[0] + p[1] * r**2 + p[2] * variance, loss + m.log(variance) + r**2 / variance

    return fold(step, (m.ones(()), m.zeros(())), returns)[1]


def recurrent_net(m: Any, fold: Any, w: Any, inputs: Any) -> Any:
    return m.sum(fold(lambda h, x: m.tanh(h @ w + x), m.zeros((8, 32)), inputs))


def burgers(m: Any, fold: Any, u: Any, steps: Any) -> Any:
    def step(u: Any, dt: Any) -> Any:
        left, right = m.roll(u, 1), m.roll(u, -1)
        return u + dt * (0.3 * (left - 2 * u + right) - u * (right - left) / 2)

    return m.sum(fold(step, u, steps) ** 2)


PROGRAMS: dict[Callable[..., Any], tuple[np.ndarray, ...]] = {
    predator_prey: (np.array([1.5, 1.0, 1.0, 3.0]), np.linspace(0, 10, 2000)),
    kalman_likelihood: (0.3 * RNG.normal(size=(4, 4)), RNG.normal(size=5000)),
    volatility: (np.array([0.1, 0.1, 0.8]), RNG.normal(size=100_000)),
    recurrent_net: (0.15 * RNG.normal(size=(32, 32)), RNG.normal(size=(500, 8, 32))),
    burgers: (np.sin(np.linspace(0, 6.28, 2048)), np.full(400, 0.1)),
}


def last_state(scan: Callable[..., Any], step: Callable[..., Any], state: Any, xs: Any) -> Any:
    return scan(lambda state, x: (step(state, x), None), state, xs)[0]


def in_turn(step: Callable[..., Any], state: Any, xs: Any) -> Any:
    for i in range(xs.shape[0]):
        state = step(state, xs[i])
    return state


def timed(f: Callable[..., Any], args: list[Any]) -> tuple[np.ndarray, float, float]:
    """Return the result, and the seconds of the first call and of the quickest later one."""
    times: list[float] = []
    while len(times) < 3 or sum(times[1:]) < 0.5:
        start = time.perf_counter()
        result = np.asarray(f(*args))
        times.append(time.perf_counter() - start)
    return result, times[0], min(times[1:])


def main() -> bool:
    jax.config.update("jax_enable_x64", True)  # type: ignore[no-untyped-call]
    speeds, starts = [], []
    fold = in_turn if sys.argv[1:] == ["python"] else partial(last_state, xp.scan)
    print(f"{'ms':28}{'arrayx':>9}{'first':>9}{'JAX':>9}{'first':>9}")
    for program, args in PROGRAMS.items():
        f, g = partial(program, xp, fold), partial(program, jnp, partial(last_state, jax.lax.scan))
        for kind, our_form, their_form in (("value", f, g), ("grad", xp.grad(f), jax.grad(g))):
            want, their_first, theirs = timed(jax.jit(their_form), [*map(jnp.asarray, args)])
            got, first, ours = timed(xp.compile(our_form, fullgraph=True), [*map(xp.asarray, args)])
            np.testing.assert_allclose(got, want, 1e-6, 1e-9 * np.max(np.abs(want)))
            speeds.append(theirs / ours)
            starts.append(their_first / first)
            times = "".join(f"{1e3 * t:9.2f}" for t in (ours, first, theirs, their_first))
            print(f"{program.__name__ + ' ' + kind:28}{times}", flush=True)
    mean, sooner = geometric_mean(speeds), geometric_mean(starts)
    print(f"{mean:.2f} times JAX's speed, and at least {min(speeds):.2f}; the first call is {sooner:.1f} times sooner")
    return mean >= MEAN_TARGET and min(speeds) >= ROW_TARGET and sooner >= START_TARGET


if __name__ == "__main__":
    sys.exit(not main())
