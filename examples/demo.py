"""One function written for the Array API standard, run unchanged on arrayx and on NumPy.

It finds the kinds of sound in a set of noisy recordings: log power spectra, their principal components, then k-means.
"""

import argparse
import importlib
import math
import sys
import time
from typing import Any

import arrayx

SAMPLES, KINDS, COMPONENTS, STEPS = 256, 8, 16, 20


def cluster_sounds(recordings: Any) -> tuple[Any, Any]:
    """Return the cluster of each recording, and the mean squared distance to the clusters' centres."""
    xp = recordings.__array_namespace__()
    window = xp.sin(xp.linspace(0, xp.pi, recordings.shape[1])) ** 2
    spectra = xp.fft.rfft(recordings * window, axis=1)
    features = xp.log1p(xp.real(spectra) ** 2 + xp.imag(spectra) ** 2)
    features = features - xp.mean(features, axis=0)
    points = features @ xp.linalg.eigh(features.T @ features).eigenvectors[:, -COMPONENTS:]
    centres = points[:KINDS, :]
    for _ in range(STEPS):
        labels = xp.argmin(xp.sum(centres**2, axis=1) - 2 * (points @ centres.T), axis=1)
        members = xp.astype(labels[:, None] == xp.arange(KINDS), points.dtype)
        centres = (members.T @ points) / xp.sum(members, axis=0)[:, None]
    return labels, xp.mean(xp.sum((points - xp.take(centres, labels, axis=0)) ** 2, axis=1))


def record_sounds(count: int) -> arrayx.Array:
    """Return tones of a few pitches, under repeatable noise."""
    pitch = 0.3 + 0.3 * (arrayx.arange(count) % KINDS)
    ticks = arrayx.reshape(arrayx.arange(float(count * SAMPLES)), (count, SAMPLES))
    noise = (arrayx.sin(ticks) * 40_000) % 1 - 0.5
    return arrayx.sin(pitch[:, None] * ticks) + 2 * noise


def report(name: str, recordings: Any) -> tuple[list[int], float]:
    seconds = math.inf
    for _ in range(3):
        start = time.perf_counter()
        labels, inertia = cluster_sounds(recordings)
        seconds = min(seconds, time.perf_counter() - start)
    sizes = recordings.__array_namespace__().unique_counts(labels).counts.tolist()
    print(f"{name:8}{seconds * 1e3:10.1f}{float(inertia):16.10f}   {sizes}")
    return labels.tolist(), float(inertia)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=40_000, help="the number of recordings (default: 40000)")
    count = parser.parse_args().points
    if count < KINDS:
        parser.error(f"--points must be at least {KINDS}")
    recordings = record_sounds(count)
    print(f"Clustering {count} recordings of {SAMPLES} samples; the best of three runs.\n")
    print(f"{'library':8}{'time (ms)':>10}{'inertia':>16}   cluster sizes")
    labels, inertia = report("arrayx", recordings)
    try:
        numpy = importlib.import_module("numpy")
    except ImportError:
        print("\nNumPy is not installed, so there is nothing to compare with.")
        return 0
    numpy_labels, numpy_inertia = report("NumPy", numpy.asarray(recordings))
    agree = labels == numpy_labels and math.isclose(inertia, numpy_inertia, rel_tol=1e-9)
    print("\nThe results agree." if agree else "\nThe results differ.")
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
