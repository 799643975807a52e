"""Map a drum's skin by differentiating a simulation that is written as plain NumPy loops.

The skin has a slow patch and a fast one. It is struck at a few places, and microphones around its rim record the
waves. Given those records, find the speed at each point.
"""

import argparse
import time
from typing import Any

from matplotlib.figure import Figure
from scipy import optimize

import arrayx as xp
import arrayx.numpy as np

SIZE, STEPS = 48, 220
STRIKES = np.array([[4, 8], [8, 43], [43, 39], [39, 4], [4, 28], [43, 19]])


def simulate(speed: Any, strike: Any) -> Any:
    """Return what is heard along the four edges at each step."""
    before, now = np.zeros((SIZE, SIZE)), np.zeros((SIZE, SIZE))
    heard = np.zeros((STEPS, 4, SIZE))
    for t in range(STEPS):
        for i in range(1, SIZE - 1):
            for j in range(1, SIZE - 1):
                bend = now[i - 1, j] + now[i + 1, j] + now[i, j - 1] + now[i, j + 1] - 4 * now[i, j]
                before[i, j] = 1.99 * now[i, j] - 0.99 * before[i, j] + speed[i, j] ** 2 * bend
        before, now = now, before
        if t < 48:
            now[strike[0], strike[1]] += (t - 24) * np.exp(-(((t - 24) / 8) ** 2))
        heard[t, 0], heard[t, 1], heard[t, 2], heard[t, 3] = now[2], now[-3], now[:, 2], now[:, -3]
    return heard


def listen(speed: Any) -> Any:
    return xp.vmap(simulate, in_axes=(None, 0))(speed, STRIKES)


def misfit(speed: Any, records: Any) -> Any:
    roughness = np.sum(np.diff(speed, axis=0) ** 2) + np.sum(np.diff(speed, axis=1) ** 2)
    return np.sum((listen(speed) - records) ** 2) + 20 * roughness


def patch(row: float, column: float, width: float) -> Any:
    places = np.arange(SIZE)
    return np.exp(-((places[:, None] - row) ** 2 + (places - column) ** 2) / width**2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", default="simulation.png", help="where to write the picture (default: simulation.png)")
    path = parser.parse_args().plot
    truth = 0.5 - 0.08 * patch(17, 29, 6) + 0.06 * patch(31, 17, 5)
    records = xp.compile(listen, fullgraph=True)(truth)
    records += np.random.default_rng(0).normal(0, 0.02, records.shape)
    both = xp.compile(xp.value_and_grad(misfit), fullgraph=True)

    def objective(speed: Any) -> tuple[float, Any]:
        value, gradient = both(np.asarray(speed).reshape(SIZE, SIZE), records)
        return float(value), gradient.ravel().to_numpy()

    start, guess = time.perf_counter(), [0.5] * SIZE**2
    result = optimize.minimize(
        objective, guess, jac=True, method="L-BFGS-B", bounds=[(0.35, 0.65)] * SIZE**2, options={"maxiter": 80}
    )
    found = np.asarray(result.x).reshape(SIZE, SIZE)
    print(f"fitted {SIZE**2} speeds with {result.nfev} gradients in {time.perf_counter() - start:.1f} s")
    print(f"largest error before: {np.max(np.abs(0.5 - truth)):.4f}")
    print(f"largest error: {np.max(np.abs(found - truth)[3:-3, 3:-3]):.4f}")

    figure = Figure(figsize=(8, 3.6), layout="constrained")
    for axes, speed, title in zip(figure.subplots(1, 2), (truth, found), ("true speed", "fitted speed"), strict=True):
        image = axes.imshow(speed, vmin=0.42, vmax=0.58, cmap="RdBu")
        axes.plot(STRIKES[:, 1], STRIKES[:, 0], "k*")
        axes.set(title=title, xticks=[], yticks=[])
    figure.colorbar(image, ax=figure.axes)
    figure.savefig(path)
    print(f"wrote {path}")


if __name__ == "__main__":
    main()
