"""A registered class is a tree to every transform."""

import numpy as np
import pytest

import arrayx as xp


class Affine:
    """Its constructor takes only arrays, so it must never be given what stands for one."""

    def __init__(self, weight, extras, name):
        self.weight, self.extras, self.name = xp.asarray(weight), extras, name

    def __call__(self, x):
        return xp.sum(self.weight**2 * x) + self.extras["bias"]


xp.register_pytree_node(Affine, lambda f: ((f.weight, f.extras), f.name), lambda name, parts: Affine(*parts, name))
X = xp.asarray([1.0, 3.0])


def made(scale=1.0):
    return Affine(X * scale, {"bias": xp.asarray(0.5)}, "first")


def parts(f):
    assert (type(f), f.name) == (Affine, "first")
    return f.weight.tolist(), f.extras["bias"].tolist()


def test_it_is_differentiated():
    assert parts(xp.grad(lambda f: f(X))(made())) == ([2, 18], 1)
    assert parts(xp.jacfwd(lambda f: f(X))(made())) == parts(xp.jacrev(lambda f: f(X))(made())) == ([2, 18], 1)
    assert xp.jvp(lambda f: f(X), (made(),), (made(),))[1] == 56.5
    result, pull = xp.vjp(made, 2.0)
    assert (parts(result), pull(made())) == (([2, 6], 0.5), (10,))


def test_it_is_mapped_and_made_by_a_mapped_function():
    batch = xp.vmap(made)(xp.asarray([1.0, 2.0]))
    assert parts(batch) == ([[1, 3], [2, 6]], [0.5, 0.5])
    assert xp.vmap(lambda f: f(X))(batch).tolist() == [28.5, 112.5]


def test_it_passes_a_custom_rule():
    g = xp.custom_vjp(lambda f: f(X))
    g.defvjp(lambda f: (f(X), f), lambda f, change: (Affine(f.weight * change, {"bias": 7.0}, f.name),))
    assert parts(xp.grad(g)(made())) == ([1, 3], 7)


def test_it_is_compiled_and_graphed():
    gradient = xp.grad(lambda f: f(X))
    for function in (xp.compile(gradient, fullgraph=True), xp.make_graph(gradient, made())):
        for scale in (1.0, 2.0):
            np.testing.assert_equal(parts(function(made(scale))), parts(gradient(made(scale))))
    with pytest.raises(ValueError, match="structure"):
        function(Affine(X, {"bias": xp.asarray(0.5)}, "second"))


def test_a_bad_registration_or_flattening_is_named():
    for kind in (Affine, dict, xp.nn.Parameter):
        with pytest.raises(ValueError, match="already"):
            xp.register_pytree_node(kind, list, list)
    with pytest.raises(TypeError, match="a class"):
        xp.register_pytree_node(made(), list, list)
    odd = type("Odd", (), {})
    xp.register_pytree_node(odd, lambda _: (X, None), list)
    with pytest.raises(TypeError, match="flatten function of Odd"):
        xp.grad(xp.sum)(odd())
