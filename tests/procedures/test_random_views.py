"""Random chains of views that move, read and written on a stage, against Python's loop."""

import random

import numpy as np
import pytest
from support.staging import assert_staged

import arrayx as xp
from arrayx._graph.hosts import Unrolled

BOUNDS = ["", "", "i", "i + 2", "-i", "i - 3", "2", "-1", "K[i]", "2 * i"]


def _step(rng, ndim):
    """Return the text of a view of `v`, and its number of axes."""
    axis = rng.randrange(ndim)
    part = f"{rng.choice(BOUNDS)}:{rng.choice(BOUNDS)}:{rng.choice(['', '', '', '2', '-1', '-2'])}"
    steps = [(f"v[{':, ' * axis}{part}]", ndim)] * 4 + [
        (f"v[..., {part}]", ndim),
        ("v.T", ndim),
        (f"xp.flip(v, axis={axis})", ndim),
        (f"xp.moveaxis(v, {axis}, 0)", ndim),
        (f"v[{':, ' * axis}None]", ndim + 1),
        ("v.reshape(-1)", 1),
        ("v.reshape(1, *v.shape)", ndim + 1),
        ("v.ravel()", 1),
        ("v.detach()", ndim),
        ("v * 1", ndim),
    ]
    return rng.choice(steps + [(f"v[{':, ' * axis}{rng.choice(['i % 2', '-1', '0'])}]", ndim - 1)] * 2 * (ndim > 1))


def source_of(seed):
    rng, lines = random.Random(seed), ["def body(i, A, out, K):"]
    for place in range(2):
        lines, ndim = [*lines, "v = A"], 3
        for _ in range(rng.randint(1, 4)):
            text, ndim = _step(rng, ndim)
            lines.append(f"v = {text}")
        lines.append(rng.choice(["v += i", "v[...] = xp.flip(v) * 0.5", "A[i % 4] += 1", "v[v > 60] = i", "pass"]))
        lines.append(f"out[i, {place}, : v.size] = v.flatten()")
    return "\n ".join(lines)


def arrays_for(seed):
    A = np.arange(120.0).reshape(4, 5, 6)
    return A if seed % 3 else np.asfortranarray(A), np.zeros((6, 2, 120)), np.array([3, -2, 0, 7, 1, -9])


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_views_read_and_write_the_elements_that_they_do_eagerly(first):
    staged = 0
    for seed in range(first, first + 50):
        exec(source_of(seed), space := {"xp": xp})
        try:
            assert_staged(space["body"], range(6), *arrays_for(seed))
        except (IndexError, Unrolled):  # the first from Python's own loop
            continue
        except Exception as failure:
            raise AssertionError(source_of(seed)) from failure
        staged += 1
    assert staged > 35
