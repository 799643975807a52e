"""Memory and work, counted and not timed."""

import gc

import pytest
from effort import examples
from leaks import live_bytes, python_blocks
from values import array_of, assert_values

import arrayx as xp
from arrayx._table import ROWS

pytestmark = pytest.mark.on_the_host


@pytest.fixture(autouse=True)
def _without_the_cycle_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


class Meter(xp.modes.Mode):
    """Follows the memory in use, and the number of elements that ops make or write."""

    def __init__(self):
        self.start = self.peak = live_bytes()
        self.elements = 0

    def dispatch(self, op, args, kwargs):
        row, result = ROWS[op.__name__], op(*args, **kwargs)
        self.peak = max(self.peak, live_bytes())
        if row.name in ("place", "accumulate"):
            self.elements += args[1][0].size
        elif row.rule.name != "VIEW" and row.name != "empty":
            self.elements += getattr(args[0] if result is None else result, "size", 1)
        return result


@pytest.mark.unsanitized
@pytest.mark.parametrize("differentiated", [True, False])
def test_a_chain_of_a_million_ops_needs_no_recursion(differentiated):
    before = live_bytes()
    y = x = xp.asarray(1.0).requires_grad_()
    for _ in range(1_000_000):
        y = y * 1.000001
    if differentiated:
        y.backward(retain_graph=True)
        assert x.grad.item() == pytest.approx(1.000001**1_000_000)
    del x, y
    assert live_bytes() == before


def test_grad_walks_and_frees_a_chain_deeper_than_pythons_stack():
    # Reported in https://github.com/pytorch/pytorch/issues/5534
    # 3000 is past the recursion limit; the report's C stack overflow needed over 50,000 steps.
    def f(x):
        for _ in range(3000):
            x = x * 1.0001
        return x

    assert_values(xp.grad(f)(array_of(1.0)), 1.0001**3000, rtol=1e-10)


def loss(w, data):
    hidden = xp.zeros((4, 3))
    hidden[1:] = xp.tanh(data @ w)[::-1]
    hidden[0, 0] += xp.linalg.svd(w)[1][0]
    return xp.sum(xp.checkpoint(lambda h: xp.exp(h.T[0]) * xp.linalg.pinv(w)[0, 0])(hidden))


def short_loss(w, data):
    return xp.sum(xp.tanh(data @ w))


def tape_step(w, data, loss=loss, **options):
    w = w.detach().requires_grad_()
    loss(w, data).backward(**options)
    return w.grad.detach()


STEPS = {
    "short grad": (xp.grad(short_loss), 10_000),
    "short tape": (lambda w, data: tape_step(w, data, short_loss), 10_000),
    "grad": (xp.grad(loss), examples(500, thorough=10_000)),
    "tape": (tape_step, examples(500, thorough=10_000)),
    "create_graph": (lambda w, data: tape_step(w, data, create_graph=True), 500),
    "hvp": (lambda w, data: xp.hvp(lambda w: loss(w, data), w, w), 500),
    "vmap": (lambda w, data: xp.vmap(xp.grad(loss), (0, None))(w[None], data)[0], 500),
}


@pytest.mark.unsanitized
@pytest.mark.parametrize("step, count", STEPS.values(), ids=STEPS)
def test_gradient_steps_leave_memory_flat(step, count):
    w, data = xp.eye(3) * xp.asarray([1.0, 2.0, 3.0]), xp.ones((3, 3))

    def run(steps):
        for _ in range(steps):
            w[...] -= 1e-9 * step(w, data)
        assert gc.collect() == 0  # which also empties the interpreter's free lists
        return live_bytes(), python_blocks()

    step(w, data)
    gc.collect()
    (bytes_before, blocks_before), (bytes_after, blocks_after) = run(200), run(count)
    assert bytes_after == bytes_before
    assert blocks_after - blocks_before < 200


def test_backward_frees_saved_values_while_the_result_lives():
    x = xp.ones(100_000).requires_grad_()
    before = live_bytes()
    y = xp.sum(xp.sin(xp.sin(xp.sin(x))))
    assert live_bytes() - before >= 2 * x.size * 8
    y.backward()
    x.grad = None
    assert live_bytes() - before < 1000


def test_only_what_a_rule_needs_is_saved():
    x = xp.ones(100_000).requires_grad_()
    before = live_bytes()
    y = xp.mean(xp.concat([(x + 1) * 2, -x])[::2])
    assert y.requires_grad
    assert live_bytes() - before < 1000


@pytest.mark.parametrize("on_tape", [False, True])
def test_checkpoint_lowers_peak_memory(on_tape):
    def gradient(wrap):
        def f(w):
            def block(y):
                for _ in range(8):
                    y = xp.sin(y[::-1] * w)
                return y

            y = xp.ones(50_000)
            for _ in range(8):
                y = wrap(block)(y)
            return xp.sum(y)

        w = xp.asarray(1.1).requires_grad_(on_tape)
        with Meter() as meter:
            result = f(w).backward() or w.grad if on_tape else xp.grad(f)(w)
        return result.item(), meter.peak - meter.start

    (plain, plain_peak), (recomputed, peak) = gradient(lambda block: block), gradient(xp.checkpoint)
    assert recomputed == plain
    assert peak < plain_peak / 4


def by_elements(x):
    for i in range(1, x.shape[0]):
        x[i] = xp.sin(x[i - 1]) * x[i]
    return xp.sum(x)


def into_a_buffer(x):
    out = xp.zeros((x.shape[0], 1))
    for i in range(1, x.shape[0]):
        out[i] += out[i - 1] * x[i : i + 1] + 1
    return xp.sum(out)


def by_index_arrays(x):
    for i in xp.arange(x.shape[0]):
        x[::-1][i] = x[1:][[i // 2]][0] * x[i]
    return xp.sum(x)


@pytest.mark.unsanitized
@pytest.mark.parametrize("loop", [by_elements, into_a_buffer, by_index_arrays])
@pytest.mark.parametrize(
    "derivative", [xp.grad, lambda f: lambda x: xp.hvp(f, x, x), lambda f: xp.grad(lambda x: xp.sum(xp.grad(f)(x)))]
)
def test_a_loop_over_single_elements_takes_linear_work(derivative, loop):
    def work(n):
        with Meter() as meter:
            derivative(loop)(xp.full(n, 0.5))
        return meter.elements

    assert work(400) < 4.1 * work(100)
