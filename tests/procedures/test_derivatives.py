"""Each transform of a compiled loop gives what it does of Python's own."""

import linecache
import math
from unittest import mock

import numpy as np
import pytest
from support import differentiable_loops as loops
from support.effort import examples, seeds
from support.looping import assert_same, one_by_one, quietly

import arrayx as xp
from arrayx._derivatives import operation
from arrayx._derivatives.operation import Run
from arrayx._dispatch.modes import apart_from_modes
from arrayx._graph.hosts import Unrolled
from arrayx._procedures.interpreter import interpret


def arguments(function, seed=0, lead=()):
    rng, code = np.random.default_rng(seed), function.__code__
    names = code.co_varnames[: code.co_argcount]
    return tuple(xp.asarray(rng.normal(size=(*lead, *[4] * (1 + (name in "abc"))))) for name in names)


def as_loss(function):
    """All of the function is one procedure, as it is under a condition on values."""

    def loss(*args):
        args, result = [x * 1 for x in args], xp.zeros(())[()]
        if not xp.isnan(args[0]).any():
            y = function(*args)
            result = result if y is None else xp.sum(xp.sin(y), dtype=xp.float64)
        return result + sum(xp.sum(xp.sin(x)) for x in args)

    return loss


def gradient(loss):
    return lambda *args: xp.grad(loss, argnums=tuple(range(len(args))))(*args)


def along(function):
    return lambda *args: xp.jvp(function, args, tuple(xp.cos(3 * x.detach()) for x in args))[1]


def weighted(function):
    return lambda *args: sum(xp.sum(y * xp.cos(x.detach())) for x, y in zip(args, function(*args), strict=True))


FIRST = {"grad": gradient, "jvp": along}
SECOND = {
    "jvp of grad": lambda loss: along(gradient(loss)),
    "grad of grad": lambda loss: gradient(weighted(gradient(loss))),
    "grad of jvp": lambda loss: gradient(along(loss)),
}


def compiled_as_loops(function, *args):
    """No procedure may be refused, or fail."""
    with mock.patch.object(Run, "record", autospec=True, side_effect=Run.record) as record:
        results = (compiled := xp.compile(function, fullgraph=True))(*args)
    assert record.called and "Python" not in compiled.explain().partition("Loops and branches")[2]
    return results


def assert_as_eager(function, *args, tolerance=1e-9):
    assert_same(compiled_as_loops(function, *args), function(*args), tolerance)


@pytest.mark.parametrize("transform", FIRST)
@pytest.mark.parametrize("function", loops.BY_HAND)
def test_first_derivatives_are_eagers(function, transform):
    tolerance = 1e-5 if function is loops.narrow else 1e-9
    assert_as_eager(FIRST[transform](as_loss(function)), *arguments(function), tolerance=tolerance)


@pytest.mark.parametrize("transform", SECOND)
@pytest.mark.parametrize("function", [loops.cholesky, loops.swap, loops.newton, loops.temporaries][: examples(2, 4)])
def test_second_derivatives_are_eagers(function, transform):
    assert_as_eager(SECOND[transform](as_loss(function)), *arguments(function))


def loaded(source, name):
    linecache.cache[name] = len(source), None, source.splitlines(True), name
    exec(compile(source, name, "exec"), namespace := {"__name__": name})
    return namespace["f"]


@pytest.mark.parametrize("seed", seeds(examples(8, 100)))
def test_arrays_that_share_memory_have_eagers_gradients(seed):
    function = loaded(loops.Passing(seed).source, f"passing_{seed}")
    derivative, args = gradient(as_loss(function)), arguments(function, seed)
    assert_same(quietly(xp.compile(derivative), *args), derivative(*args), 1e-9)


@pytest.mark.parametrize("function", [loops.bubble_sort, loops.newton, loops.reshaped])
def test_each_member_of_a_batch_goes_its_own_way(function):
    loss, args = as_loss(function), arguments(function, lead=(5,))
    expected = one_by_one(gradient(loss))(*args)
    assert_same(compiled_as_loops(xp.vmap(gradient(loss)), *args), expected)
    assert_same(compiled_as_loops(gradient(lambda *args: xp.sum(xp.vmap(loss)(*args))), *args), expected)


def test_members_may_share_operands_and_results():
    def f(x, shared):
        count, shared = 0, shared.copy()
        for i in range(40):
            count += int(shared[i % 4] > 0)
            shared[i % 4] -= 0.1
            x = xp.sin(x) * shared[i % 4]
        return x, shared, count

    x, shared = arguments(loops.swap, lead=(3,))
    mapped = xp.vmap(f, in_axes=(1, None), out_axes=(0, None, None))
    assert_as_eager(mapped, x, shared[0])


def test_members_that_are_masked_do_not_run():
    table = xp.arange(5.0)

    def look_up(k, x):
        for i in range(300):
            if x < 50:
                x = x + table[k] * i
        return x

    def f(k, x):
        return xp.cond(k < 5, look_up, lambda k, x: -x, k, x)

    args = xp.asarray([7, 1, 99, 4]), xp.arange(4.0)
    for function in (f, xp.value_and_grad(f, argnums=1)):
        assert_same(compiled_as_loops(xp.vmap(function), *args), one_by_one(function)(*args))


def test_an_index_out_of_bounds_raises_though_only_the_gradient_is_wanted():
    def loss(x, count):
        y = xp.zeros(40)
        for i in range(count):
            y[i] = x[i] ** 2
        return xp.sum(y)

    compiled, x = xp.compile(xp.grad(loss)), xp.arange(40.0)
    assert_same(compiled(x, xp.asarray(40)), 2 * x)
    with pytest.raises(IndexError):
        compiled(x, xp.asarray(10**7))


def test_a_hessian_and_a_jacobian():
    loss, (x,) = as_loss(loops.strided_ranges), arguments(loops.strided_ranges)
    assert_as_eager(xp.hessian(loss), x)
    assert_as_eager(xp.jacrev(xp.jacrev(loss)), x)


def test_the_tape_goes_through_a_compiled_call_twice():
    def derivatives(loss):
        x, y = (each.requires_grad_() for each in arguments(loops.swap))
        loss(x, y).backward(create_graph=True)
        first, x.grad = x.grad, None
        xp.sum(first**2).backward()
        return first, x.grad, y.grad

    assert_same(derivatives(xp.compile(as_loss(loops.swap), fullgraph=True)), derivatives(as_loss(loops.swap)))


def roots(x, y):
    for i in range(4):
        y[i] = xp.sqrt(x[i]) if i < 2 else xp.sqrt(x[i] * y[i])
    y[1] = 0
    y[3:] *= 0


def guarded(x, y):
    for i in range(4):
        y[i] = xp.log(x[i]) if x[i] > 0 else y[i] * x[i]
        y[:i] += xp.where(x[:i] > 0, xp.sqrt(x[:i]), x[:i])


def cancelled(x, y):
    for i in range(4):
        root = xp.sqrt(x[: i + 1])
        y[i] = xp.sum(root) - root[0] + 1 / (1 + 1 / x[i])


@pytest.mark.parametrize("transform", FIRST)
@pytest.mark.parametrize("function", [roots, guarded, cancelled])
@pytest.mark.parametrize("x", [[0.0, 2.0, 1.0, 0.0], [0.0, 0.0, 0.0, 0.0]][: examples(1, 2)])
def test_infinite_slopes_are_eagers(function, transform, x):
    assert_as_eager(FIRST[transform](as_loss(function)), xp.asarray(x), xp.asarray([1.0, 2.0, 3.0, 4.0]))


def weights_that_are_constants_at_times(x, y):
    weight, weights, carried = 0.0, xp.zeros(4), xp.zeros(2)
    for i in range(4):
        root = xp.sqrt(x[i])
        y[i] += weight * root + weights[i] * root * (i < 3) + carried @ xp.sqrt(x[i] * y[:2] ** 2)
        weight, carried = y[i] if x[(i + 1) % 4] > 0 else 0.0, y[:2] * 1 if i < 2 else xp.zeros(2)
        weights[i] = y[i]


def weights_that_are_tracked_zeros(x, y):
    weight = 0.0
    for i in range(4):
        y[i] += weight * xp.sqrt(x[i])
        weight = y[i] * 0


@pytest.mark.parametrize("transform", FIRST)
@pytest.mark.parametrize("function", [weights_that_are_constants_at_times, weights_that_are_tracked_zeros])
def test_only_a_constant_zero_stops_an_infinite_slope(function, transform):
    x, y = xp.asarray([0.0, 2.0, 1.0, 0.0]), xp.asarray([1.0, 2.0, 3.0, 4.0])
    assert_as_eager(FIRST[transform](as_loss(function)), x, y)


def deviations(x, y):
    for i in range(4):
        y[i] = xp.std(x[max(0, i - 1) : i + 1] * 10.0 ** (100 * (i - 1))) / 10.0 ** (100 * (i - 1)) if i else xp.std(x)


def test_a_deviation_is_scaled_only_out_of_range():
    assert_as_eager(gradient(as_loss(deviations)), *arguments(deviations))


def sizes(x, y):
    for i in range(1, 4):
        y[i] *= abs(x[i]) ** 2 + (2 * xp.linalg.vector_norm(x[:i])) ** 2 + abs(x[i - 1]) ** 3
        size = abs(x[:i])
        y[:i] += size * size + xp.hypot(x[i], x[:i]) ** 2


def smooth_in_a_size(x, y):
    for i in range(2):
        y[i] *= xp.cos(abs(x[i]))


@pytest.mark.parametrize("transform", SECOND)
@pytest.mark.parametrize("function", [sizes, smooth_in_a_size])
def test_second_derivatives_at_a_kink_are_eagers(function, transform):
    assert_as_eager(SECOND[transform](as_loss(function)), xp.zeros(4), xp.asarray([1.0, 2.0, 3.0, 4.0]))


def test_math_has_the_derivatives_of_the_like_rows():
    def loss(x, m):
        s = 0.5
        for i in range(300):
            s = m.atan2(m.sin(s + x[i % 4]), m.exp(x[0])) + m.pow(2 + m.tanh(s), 1.5) / m.sqrt(4 + s * s)
        return x[0] * s

    (x,) = arguments(loops.newton)
    for transform in FIRST.values():
        assert_same(compiled_as_loops(transform(lambda x: loss(x, math)), x), transform(lambda x: loss(x, xp))(x))


def test_a_sum_of_halves_does_not_stop_growing():
    def loss(x, y):
        for i in range(4000):
            y[i] = x[0] * 1
        return xp.sum(y, dtype=xp.float32)

    x, y = xp.ones(1, dtype=xp.float16), xp.zeros(4000, dtype=xp.float16)
    assert compiled_as_loops(xp.grad(lambda x, y: loss(x, y.copy())), x, y).tolist() == [4000]


def test_draws_are_the_same_on_the_way_back():
    def derivative(x):
        rng = xp.random.default_rng(3)

        def loss(x):
            for _ in range(20):
                x = xp.sin(x * rng.normal(size=4)) + 1
                if rng.random() < 0.5:
                    x = x * rng.random()
            return xp.sum(x)

        return xp.grad(loss)(x), rng.random()

    assert_as_eager(derivative, *arguments(loops.newton))


def stencil(u, v, k):
    for t in range(5):
        for j in range(1, 19):
            v[j] = u[j] + k[j] * (u[j - 1] - 2 * u[j] + u[j + 1]) + k[t] * xp.sin(j * u[0])
        u, v = v, u


def stencil_on_one_array(u, v, k):
    v = u if k[0] < 9 else v
    stencil(u, v, k)


def backwards_by_twos(u, v, k):
    for t in range(20):
        for j in range(t - 1, -1, -2):
            old = v[j]
            v[j] = u[19 - j] * k[t] / 2
            v[j] += xp.sin(old * v[j] * (2 * j - t))
        for j in range(t // 2):
            old = u[2 * j]
            u[2 * j] = xp.cos(v[j])
            u[2 * j] *= old + v[t]


def running_and_wrapping(u, v, k):
    for j in range(1, 20):
        u[j] = u[j - 1] * k[j]
    for j in range(20):
        v[j] = u[j - 3] * k[j]
    for j in range(20):
        k[j] = k[j] * k[4]


def in_parallel(u, v, k):
    total, product, largest = 0.0, 1.0, 0.0
    for j in xp.prange(20):
        v[j] = xp.sum(u[:j] * k[j])
        total += u[j] * v[j]
    for j in xp.prange(20):
        product *= 1 + u[j] / 9
        largest = max(largest, k[j])
    return total * product * largest


def long_sums(u, v, k):
    grid = u[:, None] * v
    for j in range(1, 20):
        grid[j:, j:] -= grid[j:, j - 1, None] * grid[j - 1, j:] / (2 + k[j] ** 2)
        k[j] = xp.sqrt(1 + grid[j, :j] @ grid[j, :j]) if j % 3 else 0
    return grid[5:]


@pytest.mark.parametrize("transform", [*FIRST.values(), SECOND["grad of grad"]][: examples(2, 3)])
@pytest.mark.parametrize(
    "function", [stencil, stencil_on_one_array, backwards_by_twos, running_and_wrapping, in_parallel, long_sums]
)
def test_loops_that_are_long_enough_for_vectors(function, transform):
    args = xp.asarray(np.random.default_rng(0).uniform(-0.5, 0.5, size=(3, 20)))
    assert_as_eager(transform(as_loss(function)), *args)


def grids(a, b):
    c = a * 1
    for t in range(2):
        for i in range(1, 15):
            weight = b[i, 0] * i
            for j in range(14, 0, -1):
                c[i, j] = b[j, i] * (a[i - 1, j] + a[i + 1, j] - a[i, j - 1] + a[i, j + 1] / 3) + weight * b[t, j] / j
        a, c = c, a
    for i in range(1, 16):
        for j in range(1, 16):
            b[i, j] *= b[i - 1, j] + b[i, 0]


def steep_stencil(a, b):
    for _ in range(2):
        root = xp.sqrt(xp.maximum(a, 0))
        b[1:-1, 2:] += root[:-2, 2:] - 2 * root[2:, 2:] + b[0, 0] * root[1:-1, :-2] - root[1:-1, 1:-1]


def rows_below_a_pivot(a, b):
    for k in range(16):
        for i in range(k + 1, 16):
            a[i, k:] -= a[i, k] * a[k, k:] * a[k, k]


def elements_below_a_pivot(a, b):
    for k in range(16):
        for i in range(k + 1, 16):
            for j in range(k + 1, 16):
                a[i, j] -= a[i, k] * a[k, j]


def rows_that_include_the_pivot(a, b):
    for k in range(3):
        for i in range(k, 6):
            a[i, k:] -= a[k, k] * a[k, k:]
            for j in range(k, 16):
                b[i, j] -= b[i, k] * b[k, j]


@pytest.mark.parametrize("function", [grids, steep_stencil, elements_below_a_pivot, rows_that_include_the_pivot])
def test_nests_on_matrices(function):
    args = xp.asarray(np.random.default_rng(0).uniform(-0.3, 0.3, size=(2, 16, 16)))
    assert_as_eager(gradient(as_loss(function)), *args)


def bytes_logged(function, *shapes):
    """Return the size of the logs of a gradient, as a multiple of that of the first argument."""
    sizes, empty = [], xp.ops.empty

    def measured(procedure, device):
        def noting(shape, **options):
            sizes.append((x := empty(shape, **options)).nbytes)
            return x

        operands = [xp.ones(x.shape or (), dtype=x.dtype) for x in procedure.block.params]
        with mock.patch.object(xp.ops, "empty", noting):
            interpret(procedure, operands, device)
        return procedure

    args = [xp.ones(shape) for shape in shapes]
    with mock.patch.object(operation, "tidied", lambda *args: apart_from_modes(measured, *args)):
        compiled_as_loops(gradient(as_loss(function)), *args)
    return sum(sizes) / args[0].nbytes


def diffusion(x):
    for _ in range(30):
        x[1:-1] += 0.1 * (x[2:] - 2 * x[1:-1] + x[:-2])


def elimination(a):
    for k in range(11):
        a[k + 1 :, k + 1 :] -= a[k + 1 :, k, None] * a[k, k + 1 :]


def attraction(a):
    for _ in range(2):
        force = xp.zeros(a.shape)
        for i in range(12):
            for j in range(12):
                gap = a[j] - a[i]
                force[i] += gap / (1 + xp.sum(gap * gap))
        a += force


@pytest.mark.parametrize(
    ("function", "shapes", "most"),
    [
        (diffusion, [(12,)], 0),
        (loops.cholesky, [(4, 4)], 1.25),
        (loops.syrk, [(12, 12), (12, 12), (2,)], 0.6),
        (elimination, [(12, 12)], 1),
        (attraction, [(12, 12)], 2),
        (rows_below_a_pivot, [(16, 16), (1,)], 1.5),
        (elements_below_a_pivot, [(16, 16), (1,)], 1.5),
    ],
)
def test_the_logs_hold_at_most_what_is_overwritten_and_needed(function, shapes, most):
    assert bytes_logged(function, *shapes) <= most


def test_what_reverse_mode_refuses_is_left_to_python():
    def shares_new_memory(x, y):
        u, v = x, y
        for i in range(20):
            u[0] = v[1] * x[i % 4]
            u = v = xp.sin(u * v)
        return u

    derivative, args = gradient(as_loss(shares_new_memory)), arguments(shares_new_memory)
    assert_same(quietly(xp.compile(derivative), *args), derivative(*args))


def test_a_backward_pass_that_is_refused_runs_an_op_at_a_time():
    derivative, args = SECOND["grad of grad"](as_loss(loops.cuts)), arguments(loops.cuts)
    linearized = Run.linearized

    def refusing(run, *args):
        if run._is_derived:
            raise Unrolled("is refused", ("", 0))
        return linearized(run, *args)

    with mock.patch.object(Run, "linearized", refusing):
        assert_same(quietly(xp.compile(derivative), *args), derivative(*args))


def factorizations(a):
    for i in range(2):
        a[i] += xp.linalg.det(a) * xp.linalg.eigh(a @ a.T).eigenvectors[i] ** 2 / 9


def test_values_that_a_rule_treats_apart_are_left_to_python():
    derivative, (usual,) = gradient(as_loss(factorizations)), arguments(factorizations)
    assert_as_eager(derivative, usual, tolerance=1e-7)
    compiled = xp.compile(derivative)
    for a in (usual, xp.eye(4), xp.concat([usual[:3], xp.zeros((1, 4))])):
        assert_same(quietly(compiled, a), derivative(a), 1e-7)


def fused_rows(a, x):
    for i in range(2, 5):
        x[:i] *= xp.nn.functional.softmax(x[:i], dim=0) + xp.std(a[:i], axis=1)


@pytest.mark.parametrize("transform", [*FIRST.values(), SECOND["jvp of grad"]])
def test_fused_rows_on_lengths_that_vary(transform):
    assert_as_eager(transform(as_loss(fused_rows)), *arguments(fused_rows))
