"""The kernels that large arrays and compiled functions get, with the work divided as for a GPU and as for a CPU."""

import numpy as np
import pytest
from on_device import DEVICE, MARKS, TUNINGS, agrees, fetch, put, tuned

import arrayx as xp
from arrayx import nn
from arrayx._accelerator import images

pytestmark = MARKS

RNG = np.random.default_rng(0)
X = RNG.normal(size=(3, 701, 37)).astype(np.float32)
LONG = RNG.normal(size=300_007).astype(np.float32)


def softmax_and_more(x):
    shifted = xp.exp(x - xp.max(x, axis=-1, keepdims=True))
    return shifted / xp.sum(shifted, axis=-1, keepdims=True) + x[0, :, :1]


def stepped(x):
    x[:, 1:] += 0.5 * xp.tanh(x[:, :-1])
    return x, xp.astype(x[..., ::-2] > 0, xp.float16) * 3


LARGE = {
    "broadcast": (lambda x: xp.exp(x[:, ::-1]) + x[0, :, :1], X),
    "whole_sum": (xp.sum, LONG),
    "column_mean": (lambda x: xp.mean(x, axis=(0, 1)), X),
    "first_of_equal_maxima": (lambda x: xp.argmax(xp.reshape(x, (3, -1))[:, ::2], axis=1), np.minimum(X, 2)),
    "scan": (lambda x: xp.cumulative_sum(x, include_initial=True), LONG.astype(float)),
    "scan_down_columns": (lambda x: xp.cumulative_sum(x, axis=1), X.astype(float)),
    "transposes": (lambda x: (x.mT.copy(order="C"), x[:, :37] * x[::-1, 3:40].mT, xp.astype(x, "f2").T + 0.5), X),
    "unaligned": (lambda x: (x[1:] + x[:-1], xp.sum(x[3:]), x[4:] > x[:-4]), LONG),
    "product": (lambda x: (x.mT @ x, x[:, :130] @ x[0, :70].T), X / 8),
    "compiled_rows": (lambda x: xp.compile(softmax_and_more, fullgraph=True)(x), X),
}


@pytest.mark.parametrize("tuning", TUNINGS.values(), ids=TUNINGS)
@pytest.mark.parametrize("name", LARGE)
def test_large_arrays_match_the_cpu(name, tuning):
    function, x = LARGE[name]
    with tuned(**tuning):
        agrees(function, x, rtol=1e-4)


@pytest.mark.parametrize("axis", [None, 0, (0, 1), (1, 2), -1])
@pytest.mark.parametrize("outer", [xp.sum, xp.mean, xp.max])
def test_a_compiled_reduction_of_rows_and_one_over_other_axes_keep_their_own_axes(outer, axis):
    def f(x):
        return outer(x * xp.mean(x, axis=-1, keepdims=True) - xp.min(x, axis=-1, keepdims=True), axis=axis)

    x = X[:, :40].astype(float)
    np.testing.assert_allclose(fetch(xp.compile(f, fullgraph=True)(put(x))), f(xp.asarray(x)), rtol=1e-12)


def test_a_long_sort_is_stable():
    agrees(lambda x: xp.argsort(x, descending=True), np.round(LONG[:20_011].astype(float)), rtol=0, atol=0)


def test_repeated_indices_add_in_order_and_the_last_write_wins():
    def scatter(places, values):
        sums, written = (xp.zeros(50, dtype=xp.float32, device=values.device) for _ in range(2))
        xp.ops.accumulate(sums, (places,), 0, values)
        written[places] = values
        return sums, written

    agrees(scatter, RNG.integers(-50, 50, 5000), LONG[:5000], rtol=0, atol=0)


def test_a_convolution_takes_its_patches_a_few_at_a_time(monkeypatch):
    def gradients(x, weight):
        return xp.grad(lambda *args: xp.sum(nn.functional.conv1d(*args, stride=2, groups=3) ** 2), (0, 1))(x, weight)

    monkeypatch.setattr(images, "_SCRATCH_BYTES", 1000)
    agrees(gradients, X[:2, :6], X[0, :9, :10].reshape(9, 2, 5), rtol=1e-4, atol=1e-3)


def test_a_fused_group_is_one_launch(launches):
    f, x = xp.compile(softmax_and_more, fullgraph=True), put(X)
    f(x)
    launches.clear()
    f(x)
    assert len(launches) == 1


def test_a_compiled_function_writes_to_its_argument():
    agrees(xp.compile(stepped, fullgraph=True), X)


def test_a_long_chain_is_cut_to_fit_the_arguments_of_a_kernel():
    def chain(x):
        for i in range(25):
            x = x * 0.9 + i
        return x

    with tuned(argument_bytes=1024):
        agrees(xp.compile(chain, fullgraph=True), X[0, 0])


def test_gradients_pass_through_a_compiled_function():
    f = xp.compile(lambda w, x: xp.mean(xp.square(x @ w - 1)), fullgraph=True)
    agrees(xp.value_and_grad(f), X[0, 0], X[1])


def test_a_compiled_function_draws_what_the_eager_one_would():
    def draws(transform):
        rng = xp.random.default_rng(1)
        f = transform(lambda: rng.random(5, device=DEVICE))
        return [f().tolist() for _ in range(3)]

    assert draws(xp.compile) == draws(lambda f: f)


def test_a_compiled_function_that_needs_a_value_or_two_devices_runs_eagerly():
    for function in (lambda x: x * float(xp.sum(x + 1)), lambda x: put((x + x).to_device("cpu") * 2) + x):
        with pytest.warns(UserWarning, match="runs eagerly"):
            assert xp.compile(function)(put([1.0, 2.0])).tolist() == [5, 10]


def test_a_huge_argument_does_not_spoil_its_neighbours():
    def functions(x):
        return xp.sin(x), xp.cos(x), xp.tan(x), (xp.astype(xp.abs(x), xp.float64) * 1e-277) ** 0.86

    with tuned(**TUNINGS.get("cpu", {})):
        x = np.tile(np.array([1e-30, 1e30, -3e38, 1e-4], np.float32), 16)
        agrees(lambda x: xp.compile(functions)(x), x, atol=0)


@pytest.mark.parametrize("device", ["cpu", DEVICE])
@pytest.mark.parametrize("wrap", [lambda f: f, xp.compile], ids=["eager", "compiled"])
@pytest.mark.parametrize("power", [lambda x: x**-5 + 1, lambda x: x.__ipow__(-1)])
def test_a_negative_number_is_no_power_for_integers(device, wrap, power):
    with pytest.raises(ValueError, match="negative integer powers"):
        wrap(power)(xp.asarray([1, 2, 3], device=device))
