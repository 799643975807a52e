"""The functional transforms: their arguments, their nesting and their errors."""

import collections
import dataclasses
import itertools
import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from values import array_of, assert_values

import arrayx as xp

X = xp.asarray([1.0, 2.0, 3.0])
Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass(frozen=True)
class Model:
    weights: dict
    bias: object = None
    name: str = "linear"
    activation: object = xp.tanh
    depth: int = dataclasses.field(default=2, metadata={"static": True})


def cube(x):
    return xp.sum(x**3)


def test_a_gradient_has_the_structure_of_its_argument():
    model = Model({"a": [X, Pair(2.0, np.float32(3))], "b": ()})
    got = xp.grad(lambda m: xp.sum(m.weights["a"][0]) * m.weights["a"][1].first * m.depth)(model)
    assert (got.bias, got.name, got.activation, got.depth, got.weights["b"]) == (None, "linear", xp.tanh, 2, ())
    vector, pair = got.weights["a"]
    assert (vector.tolist(), pair.first.item(), pair.second.item(), pair.second.dtype) == ([4, 4, 4], 12, 0, xp.float32)


def test_argnums_aux_and_keywords():
    def f(a, n, b, *, scale):
        return scale * a * b**n, {"product": a * b, "note": "fine"}

    (value, aux), (by_b, by_a) = xp.value_and_grad(f, argnums=(-1, 0), has_aux=True)(2.0, 2, 3.0, scale=10)
    assert (value, by_a, by_b, aux["product"] + 1, aux["note"]) == (180, 90, 120, 7, "fine")
    assert xp.grad(f, 2, True)(2.0, 2, 3.0, scale=1)[0] == 12
    assert xp.grad(cube).__name__ == "cube"


def test_gradients_are_writable_and_distinct():
    first, second, unused = xp.grad(lambda a, b, c: xp.sum(a + b), argnums=(0, 1, 2))(X, X, X)
    first += 1
    assert [g.tolist() for g in (first, second, unused)] == [[2] * 3, [1] * 3, [0] * 3]
    seed = xp.ones(3)
    for passed in (
        xp.vjp(lambda x: x, X)[1](seed)[0],
        xp.jvp(lambda x: x, (X,), (seed,))[1],
        xp.vmap(lambda x: x)(seed),
    ):
        passed[...] = 0
    assert seed.tolist() == [1] * 3


def test_vjp_and_jvp_take_trees_and_can_be_reused():
    def f(a, b):
        return {"product": a * b, "count": xp.sum(a > 1), "constant": 1.0}, "aux"

    _, pull, aux = xp.vjp(f, X, 2.0, has_aux=True)
    for _ in range(2):
        by_a, by_b = pull({"constant": 1.0, "product": xp.ones(3), "count": None})
        assert (by_a.tolist(), by_b, aux) == ([2] * 3, 6, "aux")
    _, changes, aux = xp.jvp(f, (X, 2.0), [xp.zeros(3), 1], has_aux=True)
    assert (changes["product"].tolist(), changes["count"], changes["constant"], aux) == ([1, 2, 3], 0, 0, "aux")


def test_a_pullback_is_not_disturbed_by_later_writes():
    x, factor = xp.ones(2), xp.ones(2)
    y, pull = xp.vjp(lambda x: xp.exp(x * factor), x)
    x[...] = factor[...] = y[...] = 9
    assert_allclose(pull(xp.ones(2))[0], math.e)


@pytest.mark.parametrize("jacobian", [xp.jacrev, xp.jacfwd])
def test_a_jacobian_is_a_tree_of_trees_of_blocks(jacobian):
    matrix = xp.reshape(xp.arange(6.0), (2, 3))
    got, aux = jacobian(lambda a, x: ({"y": a @ x, "s": xp.sum(x)}, 2 * x), argnums=(0, 1), has_aux=True)(matrix, X)
    assert_allclose(got["y"][0], np.einsum("ij,k->ijk", np.eye(2), X.tolist()))
    assert_allclose(got["y"][1], matrix)
    assert (got["s"][0].tolist(), got["s"][1].tolist(), aux.tolist()) == ([[0] * 3] * 2, [1] * 3, [2, 4, 6])
    assert jacobian(lambda x: x if x[0] > 0 else -x)(xp.astype(X, xp.float32)).dtype == xp.float32
    assert jacobian(lambda x: x[:0])(X).shape == (0, 3)


def test_hessian_and_hvp():
    assert_allclose(xp.hessian(cube)(X), np.diag([6, 12, 18]))
    assert xp.hvp(lambda p: cube(p["x"]), {"x": X}, {"x": xp.ones(3)})["x"].tolist() == [6, 12, 18]


def test_complex_gradients_follow_pytorch():
    z = xp.asarray(1 + 2j)
    assert_allclose(xp.grad(lambda z: xp.abs(z) ** 2)(z), 2 + 4j)
    assert xp.grad(lambda z: xp.real(z * z))(z) == 2 - 4j
    assert xp.grad(xp.imag)(z) == 1j
    for derivative in (xp.grad, xp.jacrev, xp.jacfwd):
        assert derivative(lambda z: z * z, holomorphic=True)(z) == 2 + 4j


def by_reverse(f):
    return xp.grad(f)


def by_forward(f):
    return lambda x: xp.jvp(f, (x,), (1.0,))[1]


def by_mapped_reverse(f):
    return lambda x: xp.mean(xp.vmap(xp.grad(xp.checkpoint(f)))(xp.stack([x, x])))


@pytest.mark.parametrize(
    "order", [*itertools.product([by_reverse, by_forward, by_mapped_reverse, xp.jacfwd], repeat=3)]
)
def test_transforms_nest_in_any_order(order):
    def f(x):
        buffer = xp.zeros(2)
        tail = buffer[1:]
        buffer[1] = xp.sin(x)
        buffer *= 2
        return xp.sum(tail)

    for derivative in order:
        f = derivative(f)
    assert_allclose(f(xp.asarray(0.3)), -2 * math.cos(0.3))


def test_eight_derivatives_deep():
    f = xp.sin
    for derivative in [by_reverse, by_forward] * 4:
        f = derivative(f)
    assert_allclose(f(0.5), math.sin(0.5))


@pytest.mark.parametrize("inner", [by_reverse, by_forward])
@pytest.mark.parametrize("outer", [by_reverse, by_forward])
def test_levels_do_not_confuse_their_tangents(outer, inner):
    assert outer(lambda x: x * inner(lambda y: x + y)(1.0))(1.0) == 1
    assert outer(lambda x: x * inner(lambda y: x * y)(2.0))(3.0) == 6


@pytest.mark.parametrize("derivative", [by_reverse, by_forward])
def test_detach_and_no_grad_stop_every_level(derivative):
    def quietly(x):
        with xp.no_grad():
            constant = x * 1
        return x * constant

    for f in (quietly, lambda x: x * x.detach(), lambda x: x * float(x.detach())):
        assert derivative(f)(3.0) == 3
        assert derivative(derivative(f))(3.0) == 0
    with xp.no_grad():
        assert derivative(lambda x: x * x * xp.is_grad_enabled())(3.0) == 6
    assert xp.vmap(derivative(lambda x: x * x.detach()))(X).tolist() == X.tolist()


def test_a_transform_leaves_its_arguments_alone():
    def f(x):
        x *= 2
        x[0] = 0
        return xp.sum(x * x)

    x, batch = xp.asarray(X, copy=True), xp.stack([X, X])
    assert xp.grad(f)(x).tolist() == xp.jacfwd(f)(x).tolist() == [0, 16, 24]
    assert xp.vmap(f)(batch).tolist() == [52, 52]
    assert x.tolist() == batch[1].tolist() == [1, 2, 3]


@pytest.mark.parametrize("transform", [xp.grad, xp.jacfwd, lambda f: lambda x: xp.vmap(xp.grad(f))(x[None])[0]])
def test_a_workspace_can_serve_call_after_call(transform):
    workspace = pickle.loads(pickle.dumps(xp.zeros(3)))

    def f(x):
        workspace[:] = x
        return cube(workspace)

    assert transform(f)(X).tolist() == transform(f)(X).tolist() == [3, 12, 27]


def test_vmap_axes():
    a, b = xp.reshape(xp.arange(6), (2, 3)), xp.arange(2)

    def f(pair, label, *, offset):
        assert (pair["a"].shape, label) == ((2,), "same")
        return pair["a"] * pair["b"] + offset, b, 7

    got = xp.vmap(f, in_axes=({"a": -1, "b": None}, None), out_axes=(1, None, 0))({"a": a, "b": b}, "same", offset=X)
    assert [y.tolist() for y in got] == [[[1, 2, 3], [4, 6, 8]], [0, 1], [7, 7, 7]]
    assert xp.vmap(lambda: xp.ones(2), axis_size=3)().shape == (3, 2)
    assert xp.vmap(xp.sum)(xp.ones((0, 2))).shape == (0,)
    assert xp.vmap(xp.vmap(xp.multiply, (None, 0)), (0, None))(b, X).tolist() == [[0, 0, 0], [1, 2, 3]]


def test_vmap_calls_its_function_once():
    calls = []
    xp.vmap(lambda x: calls.append(repr(x)) or x)(xp.ones((5, 2)))
    assert calls == ["Array(..., shape=(2,), dtype=float64, batched=True)"]


def test_under_vmap_a_batched_index_or_mask_writes_to_a_plain_buffer():
    def marks(i):
        out = xp.zeros(4)
        earlier = out[::-1]
        out[i] = 1
        out[xp.arange(4) > i + 1] = 2
        return earlier

    assert xp.vmap(marks)(xp.asarray([0, 3])).tolist() == [[2, 2, 0, 1], [1, 0, 0, 0]]


def test_gradients_flow_through_devices_casts_and_creation():
    def f(x):
        moved = xp.astype(x.to_device("cpu:1"), xp.float16).to_device(x.device)
        made = xp.linspace(x[0], x[1], 3), xp.full(2, x[2]), xp.asarray([x[0], 1.0])
        return xp.sum(moved) + sum(map(xp.sum, made))

    gradient = xp.grad(f)(xp.astype(X, xp.float32))
    assert (gradient.tolist(), gradient.dtype, gradient.device) == ([3.5, 2.5, 3], xp.float32, X.device)


def test_asarray_and_astype_do_not_detach():
    """SciPy passes every input through them."""
    # Reported in https://github.com/scipy/scipy/issues/24186
    for keep in (
        xp.asarray,
        lambda x: xp.asarray(x, copy=True),
        lambda x: xp.astype(x, xp.float64),
        lambda x: xp.asarray(x, dtype=xp.float32),
    ):
        assert_values(xp.grad(lambda x: xp.sum(keep(x) * x))(array_of([1.0, 4.0])), [2.0, 8.0])


def test_an_element_that_is_gathered_again_collects_every_share():
    # Reported in https://github.com/pytorch/pytorch/issues/1528
    # and https://github.com/pytorch/pytorch/issues/1631
    where, weight = array_of([2, 0, 2, 2], "int64"), array_of([1.0, 10.0, 100.0, 1000.0])
    for pick in (
        lambda x: x[where],
        lambda x: xp.take(x, where, axis=0),
        lambda x: xp.take_along_axis(x, where, axis=0),
    ):
        assert_values(xp.grad(lambda x: xp.sum(pick(x) * weight))(array_of([1.0] * 3)), [10.0, 0.0, 1101.0])


def test_a_write_to_a_slice_reroutes_the_gradient_of_the_whole():
    # Reported in https://github.com/pytorch/pytorch/issues/3313
    def f(x):
        y = x + 0.0
        y[1:3] *= 3.0
        y[0] = 2.0 * x[3]
        return xp.sum(y * y)

    assert_values(xp.grad(f)(array_of([1.0, 2.0, 3.0, 4.0])), [0.0, 36.0, 54.0, 40.0])


def test_an_operand_may_be_overwritten_after_its_use():
    # Reported in https://github.com/pytorch/pytorch/issues/31819
    def f(x):
        y = x + 0.0
        out = xp.sum(y * y)
        y[:2] = 0.0
        return out

    assert_values(xp.grad(f)(array_of([1.0, 2.0, 3.0])), [2.0, 4.0, 6.0])


def test_integers_get_zeros_on_request():
    assert [g.tolist() for g in xp.grad(lambda p: p[0] * p[1], allow_int=True)((2, 3.0))] == [0, 2]


def escaped(transform):
    kept = []
    transform(lambda x: kept.append(x * 2) or xp.sum(x))(X)
    return kept[0]


ERRORS = [
    (lambda: xp.grad(xp.sin)(X), TypeError, r"^grad: .*scalar.*\(3,\).*jacrev"),
    (lambda: xp.grad(lambda x: (x, x))(1.0), TypeError, "^grad: .*scalar, not tuple"),
    (lambda: xp.grad(lambda x: None)(1.0), TypeError, "^grad: .*scalar, not NoneType"),
    (lambda: xp.grad(lambda x: x * 1j)(1.0), TypeError, "^grad: .*real floating, not complex128"),
    (lambda: xp.grad(xp.argmax)(X), TypeError, "^grad: .*floating, not int64"),
    (lambda: xp.grad(cube)(xp.arange(3)), TypeError, "^grad: .*floating, not int64.*astype"),
    (lambda: xp.grad(cube)(3), TypeError, "^grad: .*floating, not int64"),
    (lambda: xp.jvp(cube, (3,), (1,)), TypeError, "^jvp: .*floating, not int64"),
    (lambda: xp.grad(cube)(object()), TypeError, "^grad: .*dataclasses, not object"),
    (lambda: xp.grad(cube, 1)(X), TypeError, "^grad: argnums=1"),
    (lambda: xp.grad(cube, (0, -1))(X), ValueError, "^grad: .*twice"),
    (lambda: xp.grad(cube, has_aux=True)(X), TypeError, "^grad: .*pair"),
    (lambda: xp.grad(X), TypeError, "^grad: .*function"),
    (lambda: xp.jvp(cube, X, X), TypeError, "^jvp: .*tuples"),
    (lambda: xp.jvp(cube, (X,), (X[1:],)), ValueError, r"^jvp: .*\(2,\) where shape \(3,\)"),
    (lambda: xp.vjp(cube, X)[1]([1.0]), ValueError, "^vjp: .*list of 1 where a single value"),
    (lambda: xp.jacfwd(xp.abs)(1j), TypeError, "^jacfwd: .*holomorphic"),
    (lambda: escaped(xp.grad) + 1, RuntimeError, r"^add: .*grad\(\), which has returned.*detach"),
    (lambda: xp.sum(escaped(xp.jacfwd)), RuntimeError, "which has returned"),
    (lambda: float(escaped(xp.vmap)), RuntimeError, r"vmap\(\), which has returned"),
    (lambda: xp.grad(lambda x, y: y)(1.0, escaped(lambda f: xp.vmap(xp.grad(f)))), RuntimeError, "which has returned"),
    (lambda: xp.grad(lambda x: np.asarray(x))(X), BufferError, r"detach\(\)"),
    (lambda: xp.grad(lambda x: np.from_dlpack(x))(X), BufferError, r"detach\(\)"),
    (lambda: xp.grad(lambda x: xp.sum(xp.arange(x)))(2.0), TypeError, r"^arange: .*detach\(\)"),
    (lambda: xp.grad(lambda x: xp.sum(x).backward())(X), RuntimeError, r"^backward: .*inside grad\(\)"),
    (lambda: xp.vmap(lambda x: x[x > 0])(xp.eye(2)), ValueError, "under vmap .*shape"),
    (lambda: xp.vmap(lambda x: xp.unique_values(x))(xp.eye(2)), ValueError, "^unique_values: under vmap .*shape"),
    (lambda: xp.vmap(lambda x: x if x > 0 else -x)(X), ValueError, "under vmap .*where"),
    (lambda: xp.vmap(xp.Array.tolist)(X), ValueError, "under vmap"),
    (lambda: xp.vmap(lambda x: x + X)(xp.eye(2)), ValueError, r"^add: shapes \(2,\) and \(3,\)"),
    (lambda: xp.vmap(xp.add)(X, X[1:]), ValueError, "^vmap: .*one length, not 3, 2"),
    (lambda: xp.vmap(xp.add)(X, 1.0), ValueError, r"^vmap: .*shape \(\) has no axis 0"),
    (lambda: xp.vmap(xp.add, (0,))(X, X), ValueError, "^vmap: in_axes has 1"),
    (lambda: xp.vmap(xp.exp, None)(X), ValueError, "^vmap: .*no axis"),
    (lambda: xp.vmap(xp.exp, out_axes=None)(X), ValueError, "^vmap: .*varies"),
]


@pytest.mark.parametrize("attempt, kind, message", ERRORS, ids=[message for *_, message in ERRORS])
def test_misuse_is_explained(attempt, kind, message):
    with pytest.raises(kind, match=message):
        attempt()
    assert xp.is_grad_enabled()


def test_the_values_of_an_escaped_array_can_still_be_read():
    kept = escaped(xp.grad)
    assert kept.tolist() == np.asarray(kept.detach()).tolist() == [2, 4, 6]


def test_detach_shares_memory_under_vmap():
    def f(x):
        y = x * 2
        alias = y.detach()
        alias[0] = 7
        y[1] = 1
        return xp.sum(y * y + alias)

    assert xp.vmap(xp.value_and_grad(f))(X[None])[1].tolist() == [xp.grad(f)(X).tolist()] == [[28, 0, 24]]
    assert xp.vmap(f)(X[None]).tolist() == [f(X)]


def test_a_checkpoint_replayed_under_no_grad_stays_differentiable():
    def f(x):
        pull = xp.vjp(xp.checkpoint(xp.exp), x)[1]
        with xp.no_grad():
            pull(1.0)
        return pull(1.0)[0]

    assert xp.grad(f)(0.0) == 1


def test_a_plain_number_cannot_be_tracked():
    with pytest.raises(TypeError, match="detach"):
        xp.grad(lambda c: xp.var(X * c, correction=c))(1.0)
