"""arrayx's functions, run once on a stage, do what they do in each turn of Python's loop."""

import itertools

import numpy as np
import pytest
from records import RECORDS, Draw, leaves, map_arrays
from support.staging import assert_staged, recorded, run, statements

import arrayx as xp
import arrayx.nn.functional as F
import arrayx.numpy as anp
from arrayx._graph.hosts import Unrolled
from arrayx._procedures.statements import Failed, Value
from arrayx._recording.stage import record

N = 6


def data():
    rng = np.random.default_rng(0)
    return rng.random((N, N)) + 3 * np.eye(N), rng.random(N), rng.integers(0, N, N)


def body_of(source):
    space = {"xp": xp, "np": anp, "F": F, "numpy": np}
    exec("def body(i, A, x, K):\n " + source.replace("\n", "\n "), space)
    return space["body"]


def lines(text):
    return [line.strip().replace(" \\ ", "\n") for line in text.strip().splitlines()]


WRITES = lines(r"""
    x[i] += A[i, :i] @ A[:i, i] * i
    A[i, i + 1 :] -= x[i + 1 :] * x[i]
    x[i] = A[K[i], -i]
    x[0], x[i] = x[i], x[0]
    A[[i, 0]] = A[[0, i]]
    x[: i + 1] += x[: i + 1][::-1]
    row = A[i] \ row[1:] *= 2 \ x[i] = A[i, 2]
    A[:i, :i] += np.add.outer(x[:i], x[:i])
    A[:] += A[i : i + 1]
    A[:i] = A[i : i + 1]
    x[x > x[i]] = 0.3
    m = x > x[i] \ x[m] = x[m] * 2
    x[:: i + 1] = i
    x[1 :: i + 1] += 3
    A[..., i :: i + 1] = A[..., i :: i + 1] * 2
    K[i] += i
    K[i] = i * 1.5
    x[i] = x[K[i] : K[i - 1]].sum()
    z = xp.zeros(()) \ alias = z \ z += x[i] \ x[0] = alias
    s = x[i] \ old = s \ s += 1 \ x[0] = old + s
    t = xp.asarray([1.0, 2.0, 3.0]) \ t[i % 3] += 1 \ x[:3] += t
    x[:2] = xp.asarray([i, x[i]])
    x[i] = x[i].item() * numpy.float32(2)
    x[i] = sum(xp.asarray([1, 2]).tolist()) + int(xp.arange(4).sum())
    np.multiply(x[:i], 2, out=x[:i])
    for v in A[i]: x[i] += v
    x[i] = x[:i].shape[0] + A[:i].size
    A[:i].reshape(-1)[::2] = i
    v = A[:i, :i] \ z = np.zeros_like(v) \ c = v.copy() \ c += z + 1 \ v[...] = c
    t = (A[:, : i % 3 + 3] * 1)[:, :3] \ x[i] = (t[1, :1] - t[0, 2:]).sum() + t.reshape(-1)[4]
    x -= 0.1 * xp.grad(lambda w: ((A[i : i + 4] @ w - A[i : i + 4, 0]) ** 2).mean())(x)
""")


@pytest.mark.parametrize("source", WRITES)
def test_a_body_writes_what_it_does_eagerly(source):
    assert_staged(body_of(source), range(N), *data())


# `v`, `w`, `k`, `R` and `M` have `i` items, from none to all.
EXPRESSIONS = lines("""
    np.dot(v, w), np.flip(v), np.outer(v, x), R.T @ R
    np.zeros(i), np.full((2, i), i * 0.5, dtype=np.float32), np.arange(i, 6, 2), np.arange(K[i - 1])
    np.linspace(0, s, i), np.linspace(0, i * 0.5, 4), np.eye(i), np.eye(6, k=i)
    np.hstack([x[i:], v]), np.append(v, s), np.stack([v, w]), np.tile(v, 2)
    np.triu(M), np.tril(R, -1), np.diag(v), np.diag(A, i)
    np.roll(x, i), np.roll(v, 2), np.diff(v), np.pad(v, 1)
    np.linalg.norm(v), np.linalg.solve(M, v), np.linalg.cholesky(M @ M.T), np.trace(M)
    np.einsum("ij,j->i", M, v), np.einsum("ii", M), np.tensordot(R, A, 1), np.kron(v, w)
    np.where(v > 0.5, i, v), np.clip(v, 0, i * 0.1), np.minimum(i, k), x**i
    np.argmax(x[: i + 1]), x[: i + 1].max(), np.median(x[: i + 1]), R.mean(axis=1, keepdims=True)
    np.sort(v), np.cumsum(v), np.unique(k), np.searchsorted(np.sort(x), s)
    R[R[:, 0] > 0.5], A[k, k], A[k][:, k], np.flatnonzero(v > s)
    A[None, i - 1, ..., None], A[::-1][:i, ::-2], A[i::-1, -i:], A[i - 3 : i + 1, 5 : i - 4 : -2]
    R.reshape(i, 2, 3), R.reshape(-1, 3), M.ravel(), M.T.reshape(-1)
    K.astype(np.uint8) < i * 100, K.astype(np.uint8) / (i * 100 + 1), np.ldexp(x, i), np.sqrt(i)
    (s + 1j * i).real, (v * 1j).imag, np.allclose(x, s), np.broadcast_arrays(v, s)[1]
    np.lib.stride_tricks.sliding_window_view(A[i - 1], 3), np.convolve(x, A[i - 1], "same")
    F.softmax(R, -1), F.linear(R, A, x), F.layer_norm(R, (6,)), F.embedding(k, A)
    xp.grad(lambda x: (x[:i] ** 2).sum() + x[i - 1] * x[1:].sum())(x), xp.grad(lambda t: t * t * i)(s)
    xp.grad(lambda A: ((R @ A).T.reshape(-1) ** 2).sum() + ((R @ A)[:, 0] * v).sum())(A),
    xp.grad(lambda A: F.cross_entropy(F.linear(F.relu(F.linear(R, A, x)), A), k, reduction="sum"))(A),
    xp.grad(lambda x: (x.detach() * x * s).sum())(x), xp.jvp(lambda x: np.sin(R @ x), (x,), (x,))[1]
    xp.vmap(lambda row: row[i - 1] * s)(A), xp.hessian(lambda x: (x**3 * s).sum())(x)
""")


@pytest.mark.parametrize("source", EXPRESSIONS)
def test_functions_take_lengths_from_zero_up(source):
    code = compile(source, "<expression>", "eval")

    def body(i, out, A, x, K):
        moving = {"v": x[:i], "w": A[1, :i], "k": K[:i], "R": A[:i], "M": A[:i, :i], "s": x[i - 1]}
        space = {"xp": xp, "np": anp, "F": F, "i": i, "A": A, "x": x, "K": K, **moving}
        for place, y in enumerate(map(anp.asarray, eval(code, space))):
            out[i, place, 4 : 4 + y.size] = y.reshape(-1)
            for axis, length in enumerate((y.dtype.itemsize, *y.shape)):
                out[i, place, axis] = length + 1

    assert_staged(body, range(N + 1), np.zeros((N + 1, 4, 80)), *data())


@pytest.mark.parametrize("step", [1, 2, -1, -3])
def test_slices_are_clamped_as_pythons_are(step):
    bounds = np.array(list(itertools.product([-(2**63), -7, -5, -2, 0, 1, 4, 5, 2**63 - 1], repeat=2)))

    def body(i, out, x, bounds):
        start, stop = bounds[i, 0], bounds[i, 1]
        for place, part in enumerate((x[start:stop:step], x[start::step], x[:stop:step], x[1 : i % 6][start::step])):
            out[i, place, : part.size] = part

    assert_staged(body, range(len(bounds)), np.zeros((len(bounds), 4, 5)), np.arange(1.0, 6), bounds)


def _with_unknown_lengths(x, lengths):
    if isinstance(x, list | tuple):
        return type(x)(_with_unknown_lengths(item, lengths) for item in x)
    return x[: lengths[len(x)]] if isinstance(x, xp.Array) and x.ndim and len(x) > 1 else x


def test_no_op_is_wrong_for_lengths_that_are_unknown():
    lengths, outcomes = xp.arange(5000), []
    for each in RECORDS.values():
        if each.name.startswith("empty") or each.name == "ops.is_contiguous":
            continue
        call, function = each.draw(Draw(each.name, 0)), each.function(xp)
        eager, staged = (
            map_arrays(lambda a: xp.asarray(a, copy=True), [call.args, call.kwargs], lambda d: getattr(xp, d.name))
            for _ in range(2)
        )
        try:
            expected = function(*eager[0], **eager[1])
        except (TypeError, ValueError, IndexError):
            continue
        expected = list(map(xp.asarray, leaves(list(eager[0][: each.writes]) if each.writes else expected)))

        def stage_call(stage, each=each, function=function, staged=staged, expected=expected):
            found = function(*_with_unknown_lengths(staged[0], lengths), **staged[1])
            found = leaves(list(staged[0][: each.writes]) if each.writes else found)
            copies = [xp.empty(y.shape, dtype=y.dtype) for y in expected]
            for copy, y in zip(copies, map(xp.asarray, found), strict=True):
                assert (y.dtype, y.ndim) == (copy.dtype, copy.ndim), each.name
                copy[...] = y
            return list(map(stage.value_of, copies))

        try:
            results = run(record(stage_call, []))
        except (Unrolled, Failed) as why:
            assert not isinstance(why.__cause__, AssertionError)
            outcomes.append(False)
            continue
        for y, wanted in zip(results, expected, strict=True):
            np.testing.assert_allclose(y.to_numpy(), wanted.to_numpy(), rtol=1e-3, atol=1e-5, err_msg=each.name)
        outcomes.append(True)
    assert np.mean(outcomes) > 0.94


def test_what_is_provable_is_not_checked():
    A, x, K = map(xp.asarray, data())
    found = recorded(body_of("x[i] -= A[i, :i] @ A[:i, i] + A[i, i + 1 :] @ x[i + 1 :]"), range(N), A, x, K)
    assert not statements(found, "check") + statements(found, "index")
    found = recorded(body_of("x[i] = A[:, i : i + 3].sum()"), range(N - 2), A, x, K)
    assert [each.results[0].shape for each in statements(found, "view")] == [(N, 3)]


@pytest.mark.parametrize(
    "source",
    [
        "x[i + 1] = 0",
        "x[0] = x[K[i] - 9]",
        "x[:i] = A[0, i:]",
        "x[0] = x[:i].max()",
        "x[0] = xp.zeros(i - 1).sum()",
        "x[0] = x[:i].reshape(2, -1).sum()",
        "K[0] = (K.astype(xp.int8) + 100 * i)[0]",
    ],
)
def test_an_error_in_some_turn_is_a_failure_with_no_effect(source):
    arrays = [xp.asarray(a) for a in data()]
    with pytest.raises(Failed) as raised:
        run(recorded(body_of(source), range(N), *arrays))
    assert raised.value.origin == ("<string>", 2)
    assert all(np.array_equal(x, a) for x, a in zip(arrays, data(), strict=True))


REFUSED = lines(r"""
    K[:i] += 0.5
    xp.broadcast_to(x, (N, N))[i] = 0
    x[:i].tolist()
    x[0] = [1, 2][len(x[:i]) % 2]
    if x[i] > 0: x[0] = 1
    numpy.asarray(x[:i])
    t = xp.asarray([1, 2]) \ t[0] = i \ t.tolist()
    t = xp.asarray([1, 2]) \ t.tolist() \ t[0] = i
    A[:i, :i].reshape(-1)[:] = 0
    flat = A[:i, :i].ravel() \ A[0, 0] = 1 \ x[0] = flat.sum()
    np.shares_memory(A[i], A[0])
    x[i] = A[:i, :i].flags.c_contiguous
    x[i] = A[:i].T.ravel("A").sum()
    x[i] = A[i].strides[0] + A[:i].strides[0]
    try: x[:i].tolist() \ except BaseException: pass
""")


@pytest.mark.parametrize("source", REFUSED)
def test_what_cannot_be_recorded_is_refused(source):
    with pytest.raises(Unrolled):
        recorded(body_of(source), range(N), *map(xp.asarray, data()))


@pytest.mark.parametrize(
    "arrange",
    [
        lambda A: (A[1:], A[:-1]),
        lambda A: (A, A.T),
        lambda A: (A[::-1, ::2], A[1:]),
        lambda A: (A.reshape(9, 4), A),
        lambda A: (A[:, :3], A[:, 3:]),
    ],
)
def test_arrays_from_outside_that_share_memory_are_one_parameter(arrange):
    def body(i, first, second):
        first[i, 1] += second[i + 1, 0] + second[1, i] + second[i, 1]

    assert len(assert_staged(body, range(3), data()[0], arrange=arrange).operands) == 1


def test_a_zero_dimensional_array_made_before_an_inner_loop_keeps_its_writes():
    x = xp.arange(4.0)

    def function(stage):
        total = xp.zeros(())
        stage.writer.loop((0, 4, 1), [], lambda i: xp.ops.assign(total, total * 2 + x[stage.numbers.wrap(i)]) or [])
        return [stage.value_of(total)]

    assert run(record(function, []))[0] == 11


def test_a_value_of_a_block_that_has_ended_is_refused():
    def function(stage):
        kept = []
        stage.writer.loop((0, 2, 1), [], lambda i: kept.append(stage.array_for(i) * 2) or [])
        return [stage.value_of(kept[0] + 1)]

    with pytest.raises(Unrolled, match="has ended"):
        record(function, [])


def test_no_grad_and_detach_are_seen():
    def body(i, x):
        with xp.no_grad():
            first = xp.sin(x[i])
        x[i] = xp.cos(first) + x.detach()[i]

    found = recorded(body, range(3), xp.ones(3))
    assert {each.name: each.is_cut for each in statements(found, "row")} == {"sin": True, "cos": False, "add": False}
    assert [each.name for each in statements(found, "alias")] == ["detach"]
    assert all(type(x) is Value for x in found.procedure.block.params)


DRAWS = lines("""
    rng.random() + rng.normal(1.0, i) + rng.exponential(2.0) + rng.uniform(-1, i)
    rng.integers(0, i + 1) + rng.choice(6) + rng.permutation(6)[0] + rng.gamma(2.0) + rng.poisson(3.0)
    rng.random(i).sum() + rng.normal(size=i).sum() + xp.random.default_rng(3).random()
    xp.vmap(lambda a: xp.vmap(lambda b: a * b + rng.random(2)[1])(xp.arange(2)))(xp.arange(3))[i % 3, 1]
    old.rand() + old.randn() + old.randint(0, i + 1) + old.randint(i, i + 20, 3).sum() + old.choice([-1, 1])
""")


@pytest.mark.parametrize("source", DRAWS)
def test_draws_are_those_of_the_eager_stream(source):
    def outcome(loop):
        space, out = {"xp": xp, "rng": xp.random.default_rng(1), "old": anp.random.RandomState(2)}, xp.zeros(N)
        loop(lambda i: out.__setitem__(i, eval(source, space, {"i": i})))
        return out.tolist(), space["rng"].random(), space["old"].rand()

    assert outcome(lambda body: run(recorded(body, range(N)))) == outcome(lambda body: list(map(body, range(N))))


# Within a compiled function


def assert_compiles(function, *calls, is_staged=True):
    """Each call is a tuple of numbers, which follow a fresh vector."""
    compiled = xp.compile(function)
    for numbers in calls or [()]:
        expected, got = (each(xp.linspace(0.1, 1, 80), *numbers) for each in (function, compiled))
        np.testing.assert_allclose(got.detach().to_numpy(), expected.detach().to_numpy(), rtol=1e-10)
    assert ("the loop is compiled" in str(compiled.explain())) == is_staged


def _shifted(x):
    later, earlier = (y := x * 1)[1:], y[:-1]
    for i in range(79):
        later[i] += earlier[i] * 0.5
    return y.sum()


def _partly_constant(x):
    total = 0.0
    for i in range(80):
        with xp.no_grad():
            number, view = x[i] * 2, x[:i]
        total = total + (number + view.sum() + x.detach()[i - 1]) * x[i]
    return total


@pytest.mark.parametrize("function", [_shifted, _partly_constant])
def test_derivatives_follow_aliases_and_stop_where_they_do_eagerly(function):
    assert_compiles(xp.grad(function))


def test_numbers_that_differ_between_calls_are_not_baked_in():
    def function(x, rate, k):
        for i in range(70):
            x[i] += rate * (x[k] + i) + x[i + k] + anp.full(3, rate).sum() + x[:k].sum() * 0.01
        return x

    assert_compiles(function, (0.1, 2), (0.2, 3), (0.3, 4), (0.4, 5))


@xp.custom_jvp
def _rounded(x):
    return xp.round(x)


_rounded.defjvp(lambda primals, tangents: (_rounded(*primals), *tangents))


def test_a_custom_rule_is_never_lost():
    def function(x):
        total = 0.0
        for i in range(80):
            total = total + _rounded(x[i] * 3)
        return total

    assert_compiles(function)
    assert_compiles(xp.grad(function), is_staged=False)


def test_the_members_of_a_batch_draw_what_they_do_eagerly():
    def walk(x):
        rng = xp.random.default_rng(5)

        def member(y):
            for i in range(80):
                y = y * 0.5 + rng.normal() * i
            return y

        return xp.vmap(member)(x) + rng.random()

    assert_compiles(walk)
