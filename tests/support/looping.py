"""Plain Python for each loop and branch, and comparisons of a function with its compiled form."""

import types
import warnings

import numpy as np

import arrayx as xp
from arrayx._graph import control
from arrayx._transforms.trees import flatten, tree_map


def _copy(tree):
    return tree_map(lambda x: xp.asarray(x, copy=True), tree)


def _scan(f, init, xs=None, length=None, reverse=False):
    carry, ys = init, []
    for i in range(len(flatten(xs)[0][0]) if length is None else length)[:: -1 if reverse else 1]:
        carry, y = f(_copy(carry), tree_map(lambda x, i=i: x[i], xs))
        ys.append(_copy(y))
    columns = iter(zip(*[flatten(y)[0] for y in ys[:: -1 if reverse else 1]], strict=True))
    return carry, tree_map(lambda _: xp.stack(next(columns)), ys[0])


def _fori_loop(lower, upper, body, value):
    for i in range(int(lower), int(upper)):
        value = body(xp.asarray(i)[()], _copy(value))
    return value


def _while_loop(test, body, value):
    while test(value):
        value = body(_copy(value))
    return value


PLAIN = types.SimpleNamespace(
    scan=_scan,
    fori_loop=_fori_loop,
    while_loop=_while_loop,
    cond=lambda pred, first, second, *operands: _copy((first if pred else second)(*operands)),
    switch=lambda index, branches, *operands: _copy(branches[min(max(int(index), 0), len(branches) - 1)](*operands)),
)


def one_by_one(function):
    """Return what `vmap` gives, by a call for each member."""

    def mapped(*args):
        results = [function(*[x[i] for x in args]) for i in range(len(args[0]))]
        columns = iter(zip(*[flatten(y)[0] for y in results], strict=True))
        return tree_map(lambda _: xp.stack(list(map(xp.asarray, next(columns)))), results[0])

    return mapped


def assert_same(got, want, tolerance=1e-10):
    got, want = flatten(got)[0], flatten(want)[0]
    assert len(got) == len(want)
    for y, x in zip(got, want, strict=True):
        y, x = np.asarray(xp.asarray(y).detach().to_device("cpu")), np.asarray(xp.asarray(x).detach().to_device("cpu"))
        assert (y.shape, y.dtype) == (x.shape, x.dtype)
        np.testing.assert_allclose(y, x, tolerance, tolerance)


def loops_in(graph):
    return sum(node.op in control.OPS for node in graph.nodes)


def assert_compiles(function, *args, want=None, has_loops=True):
    """The compiled function gives what the eager one does, in its first call and the next, and is not unrolled."""
    eager = function(*_copy(args))
    if want is not None:
        assert_same(eager, want)
    compiled = xp.compile(function, fullgraph=True)
    for _ in range(2):
        assert_same(compiled(*_copy(args)), eager)
    (variant,) = compiled._variants.kept
    assert any(node.op in control.OPS for node in variant.replay.program._nodes) == has_loops


def quietly(function, *args):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "compiled .* runs eagerly")
        return function(*args)
