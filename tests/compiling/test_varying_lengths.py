"""Indices and lengths that vary are inputs of a program, and so are the lengths that masks give."""

import math

import numpy as np
import pytest
from scenarios import assert_runs_eagerly, plain, traces

import arrayx as xp
import arrayx.numpy as anp
from arrayx import nn
from arrayx._compiler.walks import Walk
from arrayx.nn import functional as F

LENGTHS = (5, 7, 9, 6, 12, 10)


def values(*shape, dtype="float64"):
    return xp.asarray(np.random.default_rng(shape).normal(size=shape), dtype=dtype, copy=True)


def assert_close(got, want):
    assert type(got) is type(want)
    if isinstance(want, xp.Array):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        np.testing.assert_allclose(got.detach(), want.detach(), rtol=1e-4, atol=1e-5)
    elif isinstance(want, tuple | list):
        for pair in zip(got, want, strict=True):
            assert_close(*pair)
    else:
        np.testing.assert_array_equal(got, want)


def traces_for(f, arguments, numbers=LENGTHS):
    """Compare results and arguments with those of eager calls, and return how many traces that took."""
    compiled = xp.compile(f, fullgraph=True)
    for n in numbers:
        outcomes = []
        for function in (compiled, f):
            xp.random.seed(n % 100)
            outcomes.append((function(*(args := arguments(n))), args))
        assert_close(*outcomes)
    return traces(compiled)


def table_and(i):
    return values(20, 3), i


def rows(n):
    return (values(n, 4),)


def _stores(x, i):
    x[i] = i
    x[:i, 1] += x[i + 1, 2]
    x[i, 0], x[0, 0] = x[0, 0], x[i, 0]
    x[i + 2][1:] *= 2
    return x[-i:]


INDEXINGS = {
    "row": lambda x, i: x[i] * 2 + x[-i],
    "element": lambda x, i: x[i, i % 3] + x[i][0],
    "window": lambda x, i: xp.exp(x[i : i + 4]).sum(0),
    "prefix": lambda x, i: (x[: i + 1].mean(0), x[i::-2] * 2, x[:: i - 3]),
    "slice object": lambda x, i: (x[slice(i, i + 2)], slice(i, None)),
    "with arrays": lambda x, i: (x[i, xp.asarray([0, 2])], x[xp.asarray([1, 2]), i % 3], x[[i, 0, -i]]),
    "as a length": lambda x, i: (xp.zeros([i, 2]), xp.take(x, xp.arange(1, i), axis=0), xp.tril(x, k=-i), xp.eye(i)),
    "constant table": lambda x, i: xp.arange(30.0)[i:] * x[0, 0],
    "stores": _stores,
    "gradient": xp.grad(lambda x, i: xp.sum(x[i] * x[:i] ** 2)),
}


@pytest.mark.parametrize("kind", [int, np.int64])
@pytest.mark.parametrize("f", INDEXINGS.values(), ids=INDEXINGS)
def test_an_index_is_an_input(f, kind):
    is_plain = kind is int or f not in (INDEXINGS["stores"], INDEXINGS["slice object"])
    assert traces_for(f, lambda i: table_and(kind(i))) <= (2 if is_plain else 3)


def test_an_index_keeps_pythons_meaning():
    f, x = xp.compile(lambda x, i: (x[i : i + 3] * 2, x[i]), fullgraph=True), xp.arange(12.0).reshape(6, 2)
    for i in (1, 2, -1, 5, -6, 0, 4, -3):
        assert plain(f(x, i)) == plain((x[i : i + 3] * 2, x[i]))
    for i in (6, -7, 2**70):
        with pytest.raises(IndexError, match="out of bounds"):
            f(x, i)
    f(x, 3)[1][...] = -1
    assert x[:, 0].tolist() == [0, 2, 4, -1, 8, 10]


def test_a_call_that_fails_halfway_has_made_each_write_once():
    def f(x, i, j):
        x[i] += 1
        x[xp.asarray([0, 0])] += 10
        x[j]
        x[i] += 100

    compiled, ours, theirs = xp.compile(f, fullgraph=True), xp.zeros((5, 2)), xp.zeros((5, 2))
    for i, j in ((1, 2), (2, 3), (3, 9), (4, 1), (7, 1)):
        for function, x in ((compiled, ours), (f, theirs)):
            if max(i, j) < 5:
                function(x, i, j)
            else:
                with pytest.raises(IndexError):
                    function(x, i, j)
        assert plain(ours) == plain(theirs)


def test_a_write_to_a_cache_does_not_copy_it():
    @xp.compile(fullgraph=True)
    def f(cache, x, i):
        cache[0] = x
        cache[i] = x * 2
        cache[1, 0] = cache[: i + 1].sum()
        return xp.exp(cache[i]) + 1

    cache, x = xp.zeros((2**12, 2**7)), xp.ones(2**7)
    for i in range(2, 5):
        f(cache, x, i)
    with xp.profiler.profile() as profile:
        f(cache, x, 6)
    assert profile.peak_bytes < cache.nbytes / 10
    assert cache[:7, 1].tolist() == [1, 0, 2, 2, 2, 0, 2]


USES = {
    "shape": lambda x: (x.shape, len(x), x.size, x.nbytes, np.shape(x), divmod(len(x), 4), float(len(x))),
    "arithmetic": lambda x: x.sum(0) / len(x) + x * (1 / math.sqrt(x.shape[0])) - math.prod(x.shape) + max(x.shape),
    "reshape": lambda x: x.reshape(*x.shape[:-1], 2, 2).transpose(1, 0, 2).reshape(2, -1),
    "masks": lambda x: xp.where(xp.arange(len(x))[:, None] < len(x) - 2, x, 0) @ xp.triu(x @ x.T)[:4],
    "creation": lambda x: (
        xp.ones_like(x),
        xp.full(len(x), len(x)),
        xp.asarray([len(x), 2]),
        xp.linspace(0, 1, len(x)),
    ),
    "moves": lambda x: (xp.roll(x, 1, axis=0), xp.tile(x, (2, 1)), xp.sort(x, axis=0), xp.diff(x, axis=0), xp.imag(x)),
    "broadcast": lambda x: xp.broadcast_arrays(x[:, :1], x[0]),
    "einsum": lambda x: xp.einsum("qd,kd->qk", x, x),
    "random": lambda x: F.dropout(x, 0.5) + xp.random.normal(size=x.shape),
    "gradient": xp.grad(lambda x: xp.mean(x[1:] * x[:-1]) + x.T.reshape(-1)[3]),
    "tangent": lambda x: xp.jvp(lambda x: xp.sin(x[1:]).mean(), (x,), (x,)),
    "bound of a loop": lambda x: xp.fori_loop(0, len(x), lambda i, total: total + i, x.sum(0)),
    "loop on a total": lambda x: xp.fori_loop(0, 5, lambda i, total: total * total / 9, x.mean(0)),
}


@pytest.mark.parametrize("f", USES.values(), ids=USES)
def test_a_new_length_needs_no_trace(f):
    assert traces_for(f, rows) <= 2


def _caught(x):
    try:
        return x + xp.ones((7, 1))
    except ValueError:
        return x


PINNING = {
    "iteration": lambda x: sum(row for row in x[1:]),
    "text": lambda x: f"{x.shape}",
    "key": lambda x: {7: 1}.get(len(x), 0) * x,
    "branch": lambda x: x * 2 if len(x) % 2 else x[1:],
    "constant": lambda x: x * int(xp.arange(len(x)).sum()),
    "numpy": lambda x: x * np.arange(len(x))[:, None],
    "squeeze": lambda x: xp.squeeze(x[5:]),
    "overflow": lambda x: x.astype("int8") < len(x) * 15,
    "caught": _caught,
    "vmap": xp.vmap(lambda row: row * 2),
    "scan": lambda x: xp.scan(lambda total, row: (total + row, total * x.sum(0)), xp.zeros(4), x),
}


@pytest.mark.parametrize("f", PINNING.values(), ids=PINNING)
def test_any_other_use_of_a_length_is_right_too(f):
    assert traces_for(f, rows, (*LENGTHS, 7, 5, 8)) > 2


def test_a_reshape_writes_through_for_just_the_lengths_that_it_does_eagerly():
    def f(x, n):
        x[:, :n].reshape(-1)[0] = 9

    traces_for(f, lambda n: (values(3, 6), n), (2, 3, 6, 4, 1, 6))


def test_an_array_of_numpys_may_have_any_length():
    def f(a):
        return xp.tanh(xp.asarray(a)).sum() / len(a), a.shape, weight.T @ (a - a.mean(0)).T

    weight = values(4, 2)
    assert traces_for(f, lambda n: (np.asarray(values(n, 4)),)) == 2
    assert traces_for(lambda a: xp.zeros_like(a) + sum(a), lambda n: (np.zeros((n, 4)),)) == len(LENGTHS)


def test_a_leaf_of_any_length_gets_its_gradient():
    f = xp.compile(lambda x: xp.sum(x[1:] ** 2).backward(), fullgraph=True)
    for n in (9, 8, 6, 12):
        f(x := xp.ones(n).requires_grad_())
        assert x.grad.tolist() == [0] + [2] * (n - 1)
    assert traces(f) == 2


LAYERS = {
    "images": lambda: (
        nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.MaxPool2d(2), nn.Flatten()),
        (-1, 2, 6, 6),
    ),
    "signals": lambda: (nn.Sequential(nn.Conv1d(2, 4, 3, padding=1), nn.GELU(), nn.MaxPool1d(2)), (3, 2, -1)),
    "encoder": lambda: (nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), (2, -1, 8)),
    "recurrent": lambda: (nn.LSTM(8, 4), (-1, 3, 8)),
}


@pytest.mark.parametrize("build", LAYERS.values(), ids=LAYERS)
def test_a_compiled_layer_trains_on_any_length(build):
    layer, shape = build()
    compiled = xp.compile(layer, fullgraph=True)
    for n in LENGTHS:
        x, found = values(*[n if length < 0 else length for length in shape], dtype="float32"), []
        for module in (compiled, layer):
            xp.random.seed(n)
            layer.zero_grad()
            y = module(x)
            xp.mean(xp.sin(y[0])).backward()
            found.append([y, [p.grad for p in layer.parameters()]])
        assert_close(*found)
    assert traces(compiled) == 2


class Decoder(nn.Module):
    def __init__(self, grows):
        super().__init__()
        xp.random.seed(0)
        self.embed, self.project, self.grows, self.at = nn.Embedding(9, 8), nn.Linear(8, 24), grows, 0
        self.cache = xp.zeros((2, 2, 0 if grows else 40, 4), dtype="float32")

    def forward(self, tokens):
        parts, end = (
            self.project(self.embed(tokens)).reshape(len(tokens), 3, 2, -1).transpose(1, 2, 0, 3),
            self.at + len(tokens),
        )
        if self.grows:
            self.cache = xp.concat([self.cache, parts[1:]], axis=2)
        else:
            self.cache[:, :, self.at : end] = parts[1:]
        mask, self.at = xp.arange(end) <= xp.arange(self.at, end)[:, None], end
        return F.scaled_dot_product_attention(parts[0], self.cache[0, :, :end], self.cache[1, :, :end], mask)[:, -1]


@pytest.mark.parametrize("grows", [False, True])
def test_decoding_needs_two_traces(grows):
    eager, compiled = Decoder(grows), xp.compile(Decoder(grows), fullgraph=True)
    with xp.no_grad():
        for turn, count in enumerate([5, *[1] * 25, 3, 1]):
            tokens = (xp.arange(count) + turn) % 9
            assert_close(compiled(tokens), eager(tokens))
    assert (traces(compiled), compiled.at) == (2, eager.at)


def test_a_length_that_recurs_is_fused_with_no_trace():
    def f(x):
        return xp.exp(x[1:]) * 2 + x[0], len(x)

    compiled = xp.compile(f, fullgraph=True)
    for n in [5, *[6, 7] * 20, 8]:
        assert plain(compiled(values(n, 4))) == plain(f(values(n, 4)))
    assert traces(compiled) == 2 and compiled._variants.kept[0].replay.stages.fused_lengths == 2


def _roots(x):
    mask = x > 0
    x[mask] = xp.sqrt(x[mask])
    return mask


SELECTIONS = {
    "elements": lambda x: x[x > 0] * 2,
    "rows": lambda x: x[x[:, 0] > 0].sum(0),
    "count": lambda x: (x[x > 0].sum() / (len(x[x > 0]) + 1), x[x < 0].shape),
    "twice": lambda x: (kept := x[x > 0])[kept < 1][::2],
    "nonzero": lambda x: (found := xp.nonzero(x > 0), x[found], np.flatnonzero(x < 0)),
    "unique": lambda x: xp.unique_counts(xp.round(x)),
    "repeat": lambda x: xp.repeat(x[:, 0], (abs(x[:, 1]) * 2).astype("int64")),
    "store": _roots,
    "gradient": xp.grad(lambda x: xp.sum(x[x > 0] ** 2)),
    "branch": lambda x: kept.max() if (kept := x[x > 0]).size else x[0, 0],
}


@pytest.mark.parametrize("f", SELECTIONS.values(), ids=SELECTIONS)
def test_a_mask_compiles(f):
    x = values(6, 4)
    assert traces_for(f, lambda n: (x + n / 9,), (0, 1, -1, 2, 3)) == 1
    assert traces_for(f, lambda n: (x + n,), (-9, 0, 9, -1, -9)) <= 4


def test_values_that_do_not_fit_a_mask_raise():
    def f(x, given):
        x[x > 0] = given

    compiled, given = xp.compile(f, fullgraph=True), xp.asarray([7.0, 8.0])
    compiled(x := xp.asarray([1.0, -1, 2]), given)
    with pytest.raises(ValueError, match="broadcast"):
        compiled(y := xp.ones(3), given)
    assert (x.tolist(), y.tolist()) == ([7, -1, 8], [1, 1, 1])


def test_a_loop_over_what_a_mask_selects_runs_eagerly():
    def run(wrap):
        f = wrap(lambda x: [y * 2 for y in x[x > 0]])
        return [f(values(3) + shift) for shift in (0, 1, -9)]

    assert_runs_eagerly(run, "a length that depends on the values")


@pytest.mark.filterwarnings("ignore:compiled .* runs eagerly")
def test_a_trace_with_varying_lengths_can_end_early():
    def f(x):
        y = (x * 2).requires_grad_()
        loss, n = xp.mean(y[1:] ** 2), len(x)
        print(end="")
        loss.backward()
        return y.grad, n, y[: n - 1].shape

    compiled = xp.compile(f)
    for n in LENGTHS:
        assert_close(compiled(*rows(n)), f(*rows(n)))


@pytest.mark.parametrize("unused", [lambda n: 1 / n, lambda n: 7 % n * 0, lambda n: divmod(7, n), math.log])
def test_unused_arithmetic_on_a_length_still_raises(unused):
    def f(x):
        try:
            unused(len(x))
        except (ValueError, ZeroDivisionError):
            return xp.ones(1)
        return x + 1

    assert traces_for(f, rows, (*LENGTHS, 0, 3)) == 3


def test_a_length_passes_for_an_integer_in_arrayxs_own_code():
    traces_for(lambda x: xp.random.choice(x, size=3), rows)
    repeat = xp.compile(lambda x, n: anp.repeat(x, n))
    for n in (2, 3):
        assert repeat(xp.ones(2), n).shape == (2 * n,)
    with pytest.raises(ValueError, match="cannot repeat -1 times"):
        repeat(xp.ones(2), -1)


@pytest.mark.parametrize(
    "call",
    [
        lambda note, x, n: anp.fromfunction(lambda i, k: note(i, k), (2,), k=n),
        lambda note, x, n: anp.piecewise(x, [x > 0], [lambda part, k: note(part, k)], k=n),
        lambda note, x, n: anp.mask_indices(n, note, n),
        lambda note, x, n: anp.pad(x, n, lambda line, widths, axis, rest: note(line, widths[0])),
    ],
)
def test_a_function_of_the_users_gets_real_integers(call):
    def f(x):
        kinds = []
        call(lambda y, n: kinds.append(type(n) is int) or y, x, len(x))
        return all(kinds)

    compiled = xp.compile(f)
    assert all(compiled(values(n)) for n in LENGTHS)


def test_the_backward_pass_of_a_call_needs_no_trace_for_a_new_length(monkeypatch):
    f, made, init = xp.compile(lambda x: xp.mean(xp.tanh(xp.reshape(x, (-1, 2))) ** 2)), [], Walk.__init__
    monkeypatch.setattr(Walk, "__init__", lambda self, *args: (made.append(self), init(self, *args))[1])
    for length in range(4, 30, 2):
        f(x := xp.nn.Parameter(xp.ones(length))).backward()
        xp.testing.assert_close(x.grad, 2 * xp.tanh(x.detach()) / xp.cosh(x.detach()) ** 2 / length)
    assert made and all(len(walk._variants.kept) <= 2 for walk in made)
