"""The tape: `backward`, leaves, hooks, writes and grad mode."""

import copy
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import arrayx as xp


def leaf(*values):
    return xp.asarray(values, dtype=xp.float64).requires_grad_()


def test_gradients_accumulate_on_leaves_alone():
    x, constant = leaf(1, 2), xp.ones(2)
    y = x * constant
    for _ in range(2):
        xp.sum(y * y).backward(retain_graph=True)
    assert (x.grad.tolist(), y.grad, constant.grad, x[:].grad) == ([4, 8], None, None, None)
    assert [each.requires_grad for each in (x, y, x[1:], constant, x.grad, x > 0)] == [True] * 3 + [False] * 3
    assert repr(x) == "Array([1., 2.], requires_grad=True)"


def test_backward_takes_a_cotangent():
    x, seed = leaf(1, 2), xp.asarray([3.0, 4.0])
    x.backward(seed)
    x.grad += 1
    x[::-1].backward([1, 0])
    assert (x.grad.tolist(), seed.tolist()) == ([4, 6], [3, 4])


def test_a_second_backward_is_refused_and_changes_nothing():
    x = leaf(1)
    y = xp.sum(x + 1)
    y.backward()
    with pytest.raises(RuntimeError, match="retain_graph=True"):
        (y + xp.sum(x)).backward()
    assert x.grad.tolist() == [1]


def test_create_graph_gives_higher_derivatives():
    x = leaf(2)
    y, found = xp.exp(x) + x[:] ** 4, []
    for _ in range(3):
        y.backward(create_graph=True)
        y, x.grad = x.grad, None
        found.append(y.item() - np.exp(2))
    np.testing.assert_allclose(found, [32, 48, 48])


def test_a_training_loop():
    w = leaf(0, 0)
    for _ in range(60):
        xp.sum((w - xp.asarray([1.0, -2.0])) ** 2).backward()
        with xp.no_grad():
            w[:1] -= 0.25 * w.grad[:1]
            w -= xp.asarray([0, 0.25]) * w.grad
        w.grad = None
    np.testing.assert_allclose(w.detach(), [1, -2])


WRITES = {
    "in place": lambda x: x.__iadd__(5),
    "through a view": lambda x: x[::-1].__setitem__(0, 5),
    "by mask": lambda x: x.__setitem__(x > 0, 5),
    "by indices": lambda x: x.__setitem__([0, 1], 5),
    "detached": lambda x: x.detach().__imul__(5),
    "under no_grad": xp.no_grad(lambda x: x.__imul__(5)),
    "through its bytes": lambda x: xp.ops.bitcast(x, xp.uint8).__imul__(0),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_saved_value_survives_any_write(write):
    x, constant, index = leaf(1, 2), xp.asarray([3.0, 4.0]), xp.asarray([1, 1])
    y = xp.exp(x * 0)
    loss = xp.sum(x * x * constant + x[index] + y)
    for target in (x, constant, index, y):
        write(target)
    loss.backward()
    assert x.grad.tolist() == [6, 18]


def test_a_tracked_write_reaches_views_taken_earlier():
    x, buffer = leaf(1, 2), xp.zeros((2, 2))
    column = buffer.T[0]
    assert not column.requires_grad
    buffer[1] = x * 3
    xp.sum(column).backward()
    assert x.grad.tolist() == [3, 0]


def test_a_failed_write_does_not_track_its_target():
    buffer = xp.zeros(2)
    for key in (5, [0, 5], slice(1)):
        with pytest.raises((IndexError, ValueError)):
            buffer[key] = leaf(1, 2)
    assert not buffer.requires_grad


def test_a_view_or_an_import_can_be_a_leaf():
    whole = xp.arange(6.0)
    for x in (whole[::-2], xp.asarray(np.arange(12.0).reshape(3, 4)[::-1, 1]), xp.asarray(np.ones((3, 5))[:, :2].T)):
        x.requires_grad = True
        xp.sum(x[1:] * 2).backward()
        assert np.asarray(x.grad).reshape(len(x), -1).mean(axis=1).tolist() == [0] + [2] * (len(x) - 1)
    assert not whole.requires_grad


def test_detach_shares_memory_and_nothing_else():
    x = leaf(1, 2)
    alias = x.detach().requires_grad_()
    xp.sum(x * alias).backward()
    assert x.grad.tolist() == alias.grad.tolist() == [1, 2]
    assert np.shares_memory(x.detach(), alias.requires_grad_(False))


def test_a_deep_copy_of_a_leaf_is_a_leaf():
    x = leaf(1, 2)
    twin = copy.deepcopy(x)
    xp.sum(twin * 2 + copy.copy(x)).backward()
    assert (x.grad.tolist(), twin.grad.tolist()) == ([1, 1], [2, 2])


def test_hooks_see_and_replace_gradients_in_order():
    x, seen = leaf(1, 2), []
    y = x * 3
    y.register_hook(lambda g: g * 2)
    y.register_hook(lambda g: seen.append(g.tolist()))
    x.register_hook(lambda g: g + 1)
    x.register_hook(lambda g: g * 100).remove()
    (xp.sum(y) + y[0]).backward()
    assert (seen, x.grad.tolist()) == ([[4, 2]], [13, 7])


def test_a_hook_on_a_view_sees_its_own_uses_and_those_of_its_views():
    x, seen = leaf(1, 2, 3, 4), {}
    matrix = xp.reshape(x, (2, 2))
    row = matrix[1]
    loss = xp.sum(matrix) + 10 * row[0] + xp.sum(row * 100) + xp.sum(x) * 1000
    matrix.register_hook(lambda g: seen.update(matrix=g.tolist()))
    row.register_hook(lambda g: seen.update(row=g.tolist()) or -g)
    loss.backward()
    assert seen == {"row": [110, 100], "matrix": [[1, 1], [-109, -99]]}
    assert x.grad.tolist() == [1001, 1001, 891, 901]


def test_the_tape_runs_beneath_the_transforms():
    w = leaf(3)
    slopes = xp.vmap(xp.grad(lambda x: xp.sum(w * x * x)))(xp.asarray([1.0, 2.0]))
    xp.sum(slopes).backward()
    assert w.grad.tolist() == [6]
    with xp.no_grad():
        assert not xp.grad(lambda x: xp.sum(w * x))(1.0).requires_grad


def test_grad_mode_nests_and_decorates():
    x = leaf(1)

    @xp.no_grad()
    def quiet():
        yield (x * 2).requires_grad
        with xp.enable_grad():
            inside = (x * 2).requires_grad
        yield inside

    assert [(flag, xp.is_grad_enabled()) for flag in quiet()] == [(False, True), (True, True)]
    with xp.set_grad_enabled(False):
        assert not x[:].requires_grad
        assert xp.set_grad_enabled(True)(xp.is_grad_enabled)()
        assert not xp.is_grad_enabled()
    xp.set_grad_enabled(False)
    assert not xp.is_grad_enabled()
    xp.set_grad_enabled(True)
    assert (x * 2).requires_grad


def test_grad_mode_is_per_thread():
    seen = []
    with xp.no_grad():
        thread = threading.Thread(target=lambda: seen.append((leaf(1) * 2).requires_grad))
        thread.start()
        thread.join()
    assert seen == [True]


def test_threads_differentiate_at_once():
    shared, constant = leaf(1), xp.ones(50_000)

    def work(scale):
        xp.sum(shared * constant).backward()
        return xp.grad(lambda x: xp.sum(x * constant) * scale)(1.0).item()

    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(work, range(200))) == [50_000 * scale for scale in range(200)]
    assert shared.grad.tolist() == [200 * 50_000]


ERRORS = [
    (lambda: xp.arange(2).requires_grad_(), TypeError, "floating.*int64"),
    (lambda: xp.broadcast_to(xp.ones(1), 2).requires_grad_(), ValueError, "copy it first"),
    (lambda: (leaf(1) * 2).requires_grad_(False), RuntimeError, "leaf.*detach"),
    (lambda: xp.ones(()).backward(), RuntimeError, "requires_grad_"),
    (lambda: leaf(1, 2).backward(), RuntimeError, r"\(2,\) is not a real scalar"),
    (lambda: (leaf(1) * 1j).backward(), RuntimeError, "not a real scalar"),
    (lambda: leaf(1, 2).backward(xp.ones(3)), ValueError, r"\(3,\) where shape \(2,\)"),
    (lambda: leaf(1).backward(xp.ones(1, device="cpu:1")), ValueError, "different devices"),
    (lambda: setattr(leaf(1), "grad", xp.ones(2)), ValueError, r"\(2,\).*\(1,\)"),
    (lambda: xp.ones(1).register_hook(print), RuntimeError, "hook needs"),
    (lambda: (x := leaf(1), x.register_hook(lambda g: 1), x.backward()), ValueError, "hook must return"),
    (lambda: np.asarray(leaf(1)), BufferError, r"detach\(\)"),
    (lambda: np.frompyfunc(abs, 1, 1)(leaf(1)), BufferError, r"detach\(\)"),
    (lambda: (leaf(1) * 2).__reduce_ex__(5), BufferError, r"detach\(\)"),
]


@pytest.mark.parametrize("attempt, kind, message", ERRORS, ids=[message for *_, message in ERRORS])
def test_misuse_is_explained(attempt, kind, message):
    with pytest.raises(kind, match=message):
        attempt()


def test_a_hook_on_a_view_is_for_the_values_that_it_had():
    x = leaf(1, 2, 3)
    view = (x * 1)[:2]
    view.register_hook(lambda g: g * 10)
    view *= 2
    xp.sum(view).backward()
    assert x.grad.tolist() == [20, 20, 0]


def test_a_buffer_that_is_overwritten_whole_forgets_its_graph():
    x, buffer = leaf(1, 2), xp.zeros(2)
    for _ in range(2):
        buffer[:] = x * 2
        xp.sum(buffer).backward()
    assert x.grad.tolist() == [4, 4]


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_parameter_has_the_gradient_of_the_values_that_it_was_given(write):
    w = xp.nn.Parameter(xp.ones(2))
    for _ in range(2):
        write(w)
        w.grad = None
        xp.sum(w * w).backward()
        assert w.grad.tolist() == (2 * w).tolist()


def test_a_parameter_refuses_a_tracked_value():
    w = xp.nn.Parameter(xp.ones(2))
    with pytest.raises(RuntimeError, match=r"no_grad\(\)"):
        w /= xp.sum(w)
    with pytest.raises(RuntimeError, match=r"no_grad\(\)"):
        w[0] = w[1] * 2
    assert w.tolist() == [1, 1]


@pytest.mark.parametrize("make", [xp.Array.requires_grad_, xp.nn.Parameter])
def test_freezing_keeps_hooks(make):
    w = make(xp.ones(2))
    handle = w.register_hook(lambda g: g * 2)
    for want in (2, 3):
        xp.sum(w.requires_grad_(False).requires_grad_(True)).backward()
        assert w.grad.tolist() == [want] * 2
        handle.remove()


@pytest.mark.parametrize("dtype", [xp.float16, xp.bfloat16])
@pytest.mark.parametrize("use", [lambda w: w * 1, lambda w: w[0], lambda w: w[[0]], lambda w: xp.linalg.qr(w[None])[1]])
def test_many_uses_add_up_in_half_precision(dtype, use):
    w = xp.ones(1, dtype=dtype).requires_grad_()
    sum(xp.sum(use(w), dtype=xp.float32) for _ in range(2560)).backward()
    assert (w.grad.dtype, abs(w.grad.item())) == (dtype, 2560)
