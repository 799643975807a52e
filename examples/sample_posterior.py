"""Sample a hierarchical model with the No-U-Turn sampler: several chains at once, as one compiled loop.

Eight schools each measured the effect of coaching, with some error (Rubin, 1981). Their true effects come from one
normal distribution, whose mean and spread are unknown too. The sampler is Hoffman and Gelman's, with multinomial
sampling of each trajectory. How long a trajectory grows differs from draw to draw, and from chain to chain.
"""

import argparse
import time
from typing import Any, NamedTuple

from matplotlib.figure import Figure
from tqdm import tqdm

import arrayx as xp

EFFECTS = xp.asarray([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = xp.asarray([15.0, 10, 16, 11, 9, 11, 10, 18])
DEEPEST = 8  # a trajectory doubles at most so many times
BLOCK = 100  # draws in one compiled call
WARMUP = 8  # blocks
rng = xp.random.default_rng(0)


def parameters(z: xp.Array) -> tuple[xp.Array, xp.Array, xp.Array]:
    """Return the mean, the spread and the true effects, which are sampled as standard scores to avoid a funnel."""
    mean, spread = z[..., :1], xp.exp(z[..., 1:2])
    return mean[..., 0], spread[..., 0], mean + spread * z[..., 2:]


def log_density(z: xp.Array) -> Any:
    """The mean has a normal prior and the spread a half-Cauchy one, both of scale 5."""
    mean, spread, effects = parameters(z)
    prior = -0.5 * (mean / 5) ** 2 - xp.log1p((spread / 5) ** 2) + z[1] - 0.5 * xp.sum(z[2:] ** 2)
    return prior - 0.5 * xp.sum(((EFFECTS - effects) / ERRORS) ** 2)


class Point(NamedTuple):
    z: xp.Array
    momentum: xp.Array
    density: xp.Array
    slope: xp.Array

    @property
    def energy(self) -> Any:
        return 0.5 * xp.sum(self.momentum**2) - self.density


class Path(NamedTuple):
    """Some points of a trajectory, and the one that is chosen from them so far."""

    chosen: xp.Array
    weight: Any  # as a logarithm
    momentum: xp.Array  # their sum
    size: Any = 0
    acceptance: Any = 0.0  # the sum of their chances
    has_turned: Any = False
    has_diverged: Any = False


def leapfrog(point: Point, steps: xp.Array) -> Point:
    momentum = point.momentum + steps / 2 * point.slope
    density, slope = xp.value_and_grad(log_density)(z := point.z + steps * momentum)
    return Point(z, momentum + steps / 2 * slope, density, slope)


def turns(total: xp.Array, first: xp.Array, last: xp.Array) -> Any:
    return (xp.vecdot(total, first) <= 0) | (xp.vecdot(total, last) <= 0)


def joined(old: Path, new: Path, chance: xp.Array) -> Path:
    return Path(
        xp.where(rng.random() < chance, new.chosen, old.chosen),
        xp.logaddexp(old.weight, new.weight),
        old.momentum + new.momentum,
        old.size + new.size,
        old.acceptance + new.acceptance,
        new.has_turned,
        new.has_diverged,
    )


def extend(end: Point, steps: xp.Array, length: xp.Array, energy: xp.Array) -> tuple[Point, Path]:
    """Go on from one end, until some stretch of 2, 4, 8... points turns back on itself."""
    sizes = 2 ** xp.arange(1, DEEPEST)

    def advance(state: Any) -> Any:
        point, path, firsts, totals = state
        point = leapfrog(point, steps)
        weight = xp.where(xp.isnan(point.energy), -xp.inf, energy - point.energy)
        begins, ends = (path.size % sizes == 0)[:, None], (path.size + 1) % sizes == 0
        firsts, totals = xp.where(begins, point.momentum, firsts), xp.where(begins, 0, totals) + point.momentum
        has_turned = xp.any(ends & turns(totals, firsts, point.momentum))
        new = Path(point.z, weight, point.momentum, 1, xp.exp(xp.minimum(weight, 0)), has_turned, weight < -1000)
        return point, joined(path, new, xp.exp(weight - xp.logaddexp(path.weight, weight))), firsts, totals

    def goes_on(state: Any) -> Any:
        return (state[1].size < length) & ~state[1].has_turned & ~state[1].has_diverged

    stretches = xp.zeros((len(sizes), len(end.z)))
    start = end, Path(end.z, -xp.inf, xp.zeros_like(end.z)), stretches, stretches
    return xp.while_loop(goes_on, advance, start)[:2]  # type: ignore[no-any-return]


def transition(z: xp.Array, steps: xp.Array) -> Path:
    """Double a trajectory through `z`, each time in either direction, until it turns."""
    start = Point(z, rng.normal(size=z.shape), *xp.value_and_grad(log_density)(z))

    def double(state: Any) -> Any:
        length, left, right, path = state
        is_forward = rng.random() < 0.5
        end = xp.cond(is_forward, lambda: right, lambda: left)
        end, new = extend(end, xp.where(is_forward, steps, -steps), length, start.energy)
        left, right = xp.cond(is_forward, lambda: (left, end), lambda: (end, right))
        path = joined(path, new, xp.where(new.has_turned | new.has_diverged, 0, xp.exp(new.weight - path.weight)))
        has_turned = new.has_turned | turns(path.momentum, left.momentum, right.momentum)
        return 2 * length, left, right, path._replace(has_turned=has_turned)

    def goes_on(state: Any) -> Any:
        return (state[0] < 2**DEEPEST) & ~state[3].has_turned & ~state[3].has_diverged

    return xp.while_loop(goes_on, double, (1, start, start, Path(z, 0.0, start.momentum)))[3]  # type: ignore[no-any-return]


@xp.compile(fullgraph=True)
@xp.vmap
def run_block(z: xp.Array, step: xp.Array, scales: xp.Array, gain: xp.Array) -> Any:
    """Make a block of one chain's draws. With a `gain`, the step moves towards one that is accepted 90% of the time."""

    def draw(state: Any, _: None) -> Any:
        path = transition(state[0], state[1] * scales)
        step = state[1] * xp.exp(gain * (path.acceptance / path.size - 0.9))
        return (path.chosen, step), (path.chosen, path.size, path.has_diverged)

    return xp.scan(draw, (z, step), length=BLOCK)


def largest_r_hat(draws: xp.Array) -> float:
    """Compare the halves of all chains. Near 1, they agree."""
    halves = xp.reshape(draws, (2 * len(draws), -1, draws.shape[-1]))
    within, between = xp.mean(xp.var(halves, axis=1), axis=0), xp.var(xp.mean(halves, axis=1), axis=0, correction=1)
    return float(xp.max(xp.sqrt(1 + between / within)))


def plot(draws: xp.Array, path: str) -> None:
    mean, spread, effects = parameters(draws)
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    traces, spreads, schools = figure.subplots(1, 3)
    for chain in range(len(draws)):
        traces.plot(mean[chain, :300], linewidth=0.6)
        spreads.hist(spread[chain], bins=40, range=(0, 20), density=True, histtype="step", label=f"chain {chain + 1}")
    low, middle, high = xp.quantile(effects, xp.asarray([0.05, 0.5, 0.95]), axis=(0, 1))
    places = xp.arange(1.0, 9.0)
    schools.errorbar(places - 0.15, EFFECTS, 1.645 * ERRORS, fmt="o", color="silver", label="measured")
    schools.errorbar(places + 0.15, middle, xp.stack([middle - low, high - middle]), fmt="o", label="posterior")
    traces.set(xlabel="draw", ylabel="mean effect", title="The first draws of each chain")
    spreads.set(xlabel="spread of the effects", ylabel="density", title="The posterior of the spread")
    schools.set(xlabel="school", ylabel="effect", xticks=places, title="Each school, with 90% intervals")
    spreads.legend()
    schools.legend(ncols=2, loc="lower center")
    schools.set_ylim(bottom=-45)
    figure.savefig(path, dpi=120)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chains", type=int, default=4, help="how many run at once (default: 4)")
    parser.add_argument("--draws", type=int, default=10_000, help="for each chain, after its warm-up (default: 10000)")
    parser.add_argument("--plot", default="posterior.png", help="where to write the picture (default: posterior.png)")
    options = parser.parse_args()
    if options.chains < 1 or options.draws < 1:
        parser.error("there must be at least one chain and one draw")
    z = rng.normal(size=(options.chains, 10))
    step, scales, blocks = xp.full(options.chains, 0.1), xp.ones_like(z), []
    total, started = WARMUP + -(-options.draws // BLOCK), time.perf_counter()
    for block in tqdm(range(total), unit="draw", unit_scale=BLOCK):
        gain = xp.full(options.chains, 1 / (1 + block) ** 1.5 if block < WARMUP else 0.0)
        (z, step), made = run_block(z, step, scales, gain)
        blocks.append(made)
        if 0 < block < WARMUP // 2:  # each coordinate gets steps of its own size
            scales = xp.std(xp.concat([each[0] for each in blocks[1:]], axis=1), axis=1)
    seconds = time.perf_counter() - started
    draws, counts, diverged = (xp.concat(each, axis=1) for each in zip(*blocks[WARMUP:], strict=True))
    mean, spread, _ = parameters(draws)
    print(f"draws: {counts.size} in {seconds:.1f} s, with {xp.mean(counts):.1f} gradients each")
    print(f"mean effect: {xp.mean(mean):.2f}\nspread: {xp.mean(spread):.2f}")
    print(f"largest R-hat: {largest_r_hat(draws):.3f}\ndivergences: {xp.sum(diverged)}")
    plot(draws, options.plot)
    print(f"picture: {options.plot}")


if __name__ == "__main__":
    main()
