"""What the records of the layers do not reach: wide shapes, hard values, memory, and each fused row's composition."""

import inspect
import math

import numpy as np
import pytest
from effort import examples, seeds
from records import RECORDS, Draw, assert_matches, map_arrays

import arrayx as xp
from arrayx import ops
from arrayx._rules.compositions import COMPOSITIONS, run_composed

rng = np.random.default_rng(0)


def normal(*shape, dtype=np.float32):
    return rng.standard_normal(shape).astype(dtype)


def check(name, *args):
    record, results = RECORDS[f"ops.{name}"], []
    for threads in (1, 3):
        xp.set_num_threads(threads)
        results.append(record.function(xp)(*map_arrays(xp.asarray, args)))
    with np.errstate(all="ignore"):
        assert_matches(results[0], record.reference(*args), record, name)
    assert_matches(*results, RECORDS["add"], name)


@pytest.mark.parametrize("name", COMPOSITIONS)
def test_a_composition_gives_what_its_row_does(name):
    def composed(*args, **options):
        (bound := inspect.signature(row).bind(*args, **options)).apply_defaults()
        return run_composed(name, tuple(bound.arguments.values()))

    record, row = RECORDS.get(f"ops.{name}") or RECORDS[name], getattr(ops, name)
    for seed in seeds(examples(20)):
        results = []
        for function in (row, composed):
            call = record.draw(Draw(name, seed))
            args = map_arrays(xp.asarray, call.args)
            try:
                result = function(*args, **call.kwargs)
                results.append(args[: record.writes] or result)
            except (IndexError, ValueError) as refusal:  # such as a pool's window with no element
                results.append(type(refusal).__name__)
        assert_matches(*results, record, seed)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "inputs, outputs, groups, window, stride, size",
    [
        (300, 70, 1, 3, 1, 5),  # several chunks in one tap
        (20, 290, 1, 3, 2, 9),  # several blocks of columns
        (3, 17, 1, 7, 2, 40),
        (1, 1, 150, 5, 1, 20),
        (9, 33, 3, 4, 4, 23),
        (270, 20, 2, 1, 1, 17),
        (15, 16, 2, 5, 1, 7),  # patches are copied one way, and read in the image the other
        (17, 41, 3, 3, 3, 11),
        (33, 5, 1, 1, 2, 3),  # fewer points than a block has
    ],
)
def test_convolutions_are_right_beyond_one_tile(inputs, outputs, groups, window, stride, size, dtype):
    padding = window // 2
    result = (size + 2 * padding - window) // stride + 1
    x, g = normal(2, groups * inputs, size, size, dtype=dtype), normal(2, groups * outputs, result, result, dtype=dtype)
    weight = normal(groups * outputs, inputs, window, window, dtype=dtype)
    windows = (stride, stride), (padding, padding), (1, 1), groups
    check("convolve", x, weight, normal(groups * outputs, dtype=dtype), g.shape[2:], *windows)
    check("convolve_transposed", g, weight, 0, x.shape[2:], *windows)
    check("convolve_weights", x, g, (window, window), *windows)


@pytest.mark.parametrize("causal", [False, True])
def test_attention_is_right_beyond_one_block(causal):
    query, key, value, g = normal(2, 290, 9), normal(2, 301, 9), normal(2, 301, 70), normal(2, 290, 70)
    check("attention", query, key, value, normal(290, 301), 0.3, causal)
    check("attention_backward", g, query, key, value, 0, 0.3, causal)


def test_recurrences_are_right_beyond_one_panel():
    inputs, state, weight = normal(3, 13, 4 * 270), normal(13, 270), normal(4 * 270, 270) / 30
    check("lstm", inputs, state, state, weight)
    check("gru_backward", inputs[..., :270], inputs / 4, inputs[..., -270:], weight[:810])


def test_normalisation_survives_a_large_mean():
    x = normal(3, 4, 1500) + np.float32(1e5)
    for groups in (0, 2):
        check("channel_norm_backward", normal(*x.shape), x, 1, groups, 1e-5)
        np.testing.assert_allclose(xp.std(ops.channel_norm(xp.asarray(x), 1, 0, groups, 0.0)[0]), 1, rtol=1e-5)
    check("layer_norm", x, 1, 0, 1e-5, True)


def test_long_lines_do_not_drift():
    x = xp.zeros(1 << 22, dtype=xp.float32)
    x[0] = 0.25
    np.testing.assert_allclose(xp.sum(ops.softmax(x, 0, False), dtype=xp.float64), 1, rtol=1e-6)


def test_softmax_takes_huge_and_masked_scores():
    x = xp.asarray([[1e30, 1e30, -math.inf], [-math.inf] * 3, [0, math.nan, 0]], dtype=xp.float32)
    np.testing.assert_array_equal(ops.softmax(x, 1, False), [[0.5, 0.5, 0], [math.nan] * 3, [math.nan] * 3])
    np.testing.assert_allclose(ops.cross_entropy(x, xp.asarray([0, 9, 9]), 9), [math.log(2), 0, 0], rtol=1e-6)


@pytest.mark.parametrize("dtype", [xp.float32, xp.float64])
@pytest.mark.parametrize("name", ["relu", "silu", "gelu", "gelu_tanh"])
def test_activations_have_their_limits(name, dtype):
    x, function = xp.asarray([-math.inf, -1e30, -800, 800, 1e30, math.inf], dtype=dtype), getattr(ops, name)
    np.testing.assert_array_equal(function(x), xp.maximum(x, 0))
    np.testing.assert_array_equal(xp.grad(lambda x: xp.sum(function(x)))(x), [0, 0, 0, 1, 1, 1])
    assert xp.isnan(function(xp.asarray(math.nan, dtype=dtype)))


@pytest.mark.parametrize(
    "layer",
    [
        *(ops.silu, ops.gelu, ops.gelu_tanh, ops.sigmoid),
        lambda x: ops.softmax(x, 1, False),
        lambda x: ops.softmax(x, 1, True),
        lambda x: ops.cross_entropy(x, xp.zeros(2, dtype=xp.int64), -1),
        lambda x: ops.layer_norm(x, 1, 0, 0.0, True),
    ],
)
def test_an_unused_line_has_no_gradient_whatever_it_holds(layer):
    x, gradient = xp.asarray([[0, 1, 3], [math.nan, -math.inf, 0]]), xp.grad(lambda x: xp.sum(layer(x)[0] ** 2))
    for g in (gradient(x), xp.vmap(gradient)(x[None])[0]):
        assert xp.all(xp.isfinite(g[0])) and g[1].tolist() == [0, 0, 0]


def test_the_gradient_of_a_mask_is_computed_in_single_precision():
    x, mask = xp.asarray(normal(3, 64) / 9 + 40).astype(xp.float16), xp.asarray(normal(3, 3)).astype(xp.float16)

    def total(mask):
        return ops.attention(x, x, x - 40, mask, 0.01, False)[0, 0]

    np.testing.assert_allclose(xp.grad(total)(mask), xp.jacfwd(total)(mask), atol=1e-4)


def test_large_windows_do_not_drift():
    np.testing.assert_allclose(
        ops.sum_pool(xp.full((1, 1, 1024, 1024), 0.1, dtype=xp.float32), (1, 1)), 2**20 / 10, 2e-6
    )


def test_max_pool_takes_the_first_of_equals_and_any_nan():
    x = xp.asarray([[[1, 1, 0, math.nan, -math.inf, -math.inf]]])
    values, places = ops.max_pool(x, 3, 2, 2, 0, 1)
    np.testing.assert_array_equal(values[0, 0], [1, math.nan, -math.inf])
    assert places.tolist() == [[[0, 3, 4]]]


def test_adam_leaves_what_the_tape_saved_as_it_was():
    param, mean, square = (xp.ones(3) for _ in range(3))
    leaf = xp.ones(3).requires_grad_()
    loss = xp.sum(leaf * param + leaf * mean + leaf * square)
    ops.adam_step(param, mean, square, 0, xp.full(3, 5.0), 0.5, 0.5, 1.0, 1.0, 0.0, 0.0, 1.0, False)
    loss.backward()
    assert (leaf.grad.tolist(), mean.tolist(), square.tolist()) == ([3] * 3, [3] * 3, [13] * 3)


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    "call, size",
    [
        ("ops.convolve(x, w, 0, (256, 256), (1, 1), (3, 3), (1, 1), 1)", 4),
        ("ops.convolve_transposed(x, w, 0, (256, 256), (1, 1), (3, 3), (1, 1), 1)", 4),
        ("ops.convolve_weights(x, x, (7, 7), (1, 1), (3, 3), (1, 1), 1)", 0),
        ("ops.attention_backward(q, q, q, q, 0, 1.0, False)", 1),
    ],
)
def test_scratch_memory_is_bounded(call, size, python):
    """Unrolled, the patches would take 196 MiB, and the scores 64."""
    code = f"""
import arrayx as xp
from arrayx import ops
x = xp.moveaxis(xp.ones((1, 256, 256, 16), dtype="float32"), 3, 1)
w, q = xp.ones((16, 16, 7, 7), dtype="float32"), xp.ones((4096, 16), dtype="float32")
before = xp.memory_stats()["live_bytes"]
{call}
print(xp.memory_stats()["peak_bytes"] - before)
"""
    assert int(python("-c", code, ARRAYX_NUM_THREADS="2")) <= (size + 2) << 20
