"""Fit a model by differentiating through SciPy as it stands.

A sensor is mounted at an unknown angle, and blurs its three channels over an unknown time. Some readings are glitches.
Given the true motion and the readings, find the angle and the blur.
"""

import argparse
import os
from typing import Any

os.environ["SCIPY_ARRAY_API"] = "1"  # before SciPy is imported

import numpy as np
from matplotlib.figure import Figure
from scipy import optimize, signal, special
from scipy.spatial.transform import Rotation

import arrayx as xp

TIME = xp.linspace(0, 12, 400)
MOTION = xp.stack([xp.sign(xp.sin(2 * TIME)), TIME % 1.7 - 0.85, xp.cos(TIME**2 / 5)], axis=1)
TRUTH = xp.asarray([0.4, -0.7, 0.25, 1.6])  # a rotation vector, and the logarithm of the blur's width


def predict(params: xp.Array) -> Any:
    blur = special.softmax(-0.5 * (xp.arange(-25.0, 26.0) / xp.exp(params[3])) ** 2)
    return signal.fftconvolve(Rotation.from_rotvec(params[:3]).apply(MOTION), blur[:, None], mode="same", axes=0)


def loss(params: xp.Array, readings: xp.Array) -> Any:
    """Each error comes from a narrow normal or, for a glitch, from a wide one."""
    widths, shares = xp.asarray([0.05, 1.5]), xp.asarray([0.95, 0.05])
    errors = (predict(params) - readings)[..., None]
    return -xp.mean(special.logsumexp(xp.log(shares / widths) - 0.5 * (errors / widths) ** 2, axis=-1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", default="fit.png", help="where to write the picture (default: fit.png)")
    path = parser.parse_args().plot
    rng = xp.random.default_rng(0)
    readings = predict(TRUTH) + rng.normal(0, xp.where(rng.random(MOTION.shape) < 0.05, 1.5, 0.05))

    def objective(params: Any) -> tuple[float, Any]:
        value, gradient = xp.value_and_grad(loss)(xp.asarray(params), readings)
        return float(value), np.asarray(gradient)

    result = optimize.minimize(objective, [0.1, -0.1, 0.1, 1.0], jac=True, method="L-BFGS-B")
    fitted = xp.asarray(result.x)
    xp.set_printoptions(precision=3)
    print(f"truth:  {TRUTH}\nfitted: {fitted}, after {result.nfev} gradients")
    print(f"largest error: {xp.max(xp.abs(fitted - TRUTH)):.4f}")

    figure = Figure(figsize=(8, 6), layout="constrained")
    for axes, seen, curve, name in zip(
        figure.subplots(3, sharex=True), readings.T, predict(fitted).T, "xyz", strict=True
    ):
        axes.plot(TIME, seen, ".", markersize=3, label="readings")
        axes.plot(TIME, curve, label="fit")
        axes.set(ylabel=name, ylim=(-2, 2))
    figure.axes[0].legend()
    figure.axes[-1].set_xlabel("time")
    figure.savefig(path)
    print(f"wrote {path}")


if __name__ == "__main__":
    main()
