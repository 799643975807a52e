"""Augmented assignment rebinds where NumPy gives a scalar, and changes any other 0-d array in place."""

import copy
import io
import math
import operator
import pickle
from types import SimpleNamespace

import numpy as np
import pytest

import arrayx as xp
from arrayx import nn, optim

each = pytest.mark.parametrize

# Over a vector `v`, a matrix `m`, a 0-d array `z` and a scalar `s`. NumPy says what each gives.
EXPRESSIONS = [
    "ns.sum(v)", "v.mean()", "ns.std(m)", "ns.argmax(v)", "ns.median(v)", "v[1]", "m[0, -1]", "m[0][1]",
    "next(iter(v))", "ns.unstack(v)[0]", "v[ns.argmax(v)]", "ns.take(v, ns.argmax(v))", "z[()]", "s[()]", "z + 1", "-z",
    "ns.exp(z)", "ns.clip(z, 0, 1)", "ns.clip(z, None, None)", "ns.round(z, 1)", "v @ v", "ns.vecdot(v, v)",
    "ns.einsum('i,i', v, v)", "ns.einsum('', z)", "ns.linalg.det(m)", "ns.linalg.slogdet(m)[1]", "ns.linalg.norm(m)",
    "s.copy()", "s.astype('float32')", "ns.astype(s, ns.float32)", "copy.copy(s)", "copy.deepcopy(s)", "s.real",
    "ns.linalg.vector_norm(v, ord=3)", "ns.quantile(v, 0.3)",
    "s.reshape(())", "ns.squeeze(s)", "s",
    "z", "z.copy()", "z.astype('float32')", "copy.copy(z)", "copy.deepcopy(z)", "z[...]", "s[...]", "v[0, ...]",
    "v[ns.asarray(ns.argmax(v)), ...]", "ns.reshape(v[:1], ())", "ns.squeeze(v[:1])", "ns.asarray(s)",
    "ns.asarray(s, dtype=ns.float32)", "ns.asarray(z, copy=True)", "ns.asarray(1.0, device=v.device)",
    "ns.zeros((), device=v.device)", "ns.full((), s)", "ns.ones_like(s)", "ns.full_like(s, 2)",
    "ns.reshape(v[:1] * 2, ())",
]  # fmt: skip


def changes_in_place(x):
    return operator.iadd(x, 1) is x


def operands(ns, **options):
    v = ns.asarray([0.5, 2.0, 1.0], **options)
    return v, ns.asarray([[2.0, 1.0], [1.0, 3.0]], **options), ns.asarray(0.25, **options), ns.sum(v)


def program(expression, ns):
    def f(v, m, z, s):
        x = old = eval(expression, {"ns": ns, "copy": copy, "v": v, "m": m, "z": z, "s": s})
        x += 1
        return ns.stack([ns.asarray(y, dtype=ns.float64) for y in (x, old, v[0], v[1], z, s)])

    return f


def on_the_tape(f):
    return lambda *args: f(*[copy.copy(x) for x in (args[0].requires_grad_(), *args[1:])]).detach()


def in_a_mode(f):
    with xp.modes.Mode():
        return f(*operands(xp))


def mapped(f):
    def of_members(v, m, z, s):
        return f(v, m, xp.asarray(z), s)

    return xp.vmap(of_members)(*[xp.stack([x, x]) for x in operands(xp)])[1]


def replayed(f):
    compiled = xp.compile(f, fullgraph=True)
    return [compiled(*operands(xp)) for _ in range(2)][1]


CONTEXTS = {
    "eager": lambda f: f(*operands(xp)),
    "tape": lambda f: on_the_tape(f)(*operands(xp)),
    "vjp": lambda f: xp.vjp(f, *operands(xp))[0],
    "jvp": lambda f: xp.jvp(f, operands(xp), operands(xp))[0],
    "vmap": mapped,
    "compile": replayed,
    "mode": in_a_mode,
}


@each("context", CONTEXTS)
@each("expression", EXPRESSIONS)
def test_augmented_assignment_does_as_in_numpy(expression, context):
    want = program(expression, np)(*operands(np))
    np.testing.assert_allclose(CONTEXTS[context](program(expression, xp)), want, rtol=1e-6)


@pytest.mark.filterwarnings("ignore::arrayx.HostFallbackWarning")
@each("device", ["meta", "opencl:0"])
def test_other_devices_have_the_same_scalars(device):
    if not xp.device_available(device):
        pytest.skip("there is no such device")
    for expression in EXPRESSIONS:
        if device != "meta" or "argmax" not in expression:
            ours, numpys = (
                eval(expression, {"ns": ns, "copy": copy} | dict(zip("vmzs", operands(ns, device=place), strict=True)))
                for ns, place in ((xp, device), (np, "cpu"))
            )
            assert changes_in_place(ours) == isinstance(numpys, np.ndarray), expression


@each("name", ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"])
def test_every_operator_rebinds_with_ordinary_promotion(name):
    assign = getattr(operator, f"i{name}")
    old = xp.sum(xp.asarray([3, 4], dtype=xp.int8), dtype=xp.int8)
    new, want = assign(old, xp.asarray([2, 3])), assign(np.int8(7), np.asarray([2, 3]))
    assert (old.item(), new.tolist(), new.dtype) == (7, want.tolist(), want.dtype)


def test_a_series_converges():
    total, term = xp.exp(0.0), 1.0
    for k in range(1, 30):
        before, term = total, term / k
        total += term
        if abs(total - before) < 1e-12:
            break
    assert float(total) == pytest.approx(math.e)


def test_a_scalar_can_still_be_written_by_index():
    x = xp.asarray([1.0, 2.0])
    x[0] += 1
    s = xp.sum(x)
    s[...] = 7
    s[()] += 1
    s[...] *= 2
    assert (x.tolist(), s.item(), changes_in_place(s)) == ([2, 2], 16, False)


def same(f):
    return f


TRANSFORMS = [same, xp.compile, lambda f: lambda x: xp.vmap(f)(x[None])[0], lambda f: lambda x: xp.vjp(f, x)[0]]


@each(
    "statement",
    [
        "x[i][0] = 5", "x[i][0] += 5", "x[i][0][1] = 5", "x[:, i][[0]] = 5", "row = x[i]; row[0] = 1",
        "row = x.mT[i]; row[row > 0] = 2", "part = x[i][1:]; part -= 1", "xp.put(x[i], 0, 1.0)",
        "xp.compile(lambda row: row.__setitem__(0, 1))(x[i])",
        "row = x[i]; row += 1", "rows = [x[i]]; rows[0] @= x[0]",
    ],
)  # fmt: skip
@pytest.mark.filterwarnings("ignore:.*eagerly")  # as `exec` does
@each("transform", TRANSFORMS)
def test_a_write_to_what_a_scalar_index_gives_reaches_its_source(statement, transform):
    def write(x, ns=xp):
        x = x * 1
        exec(statement, {"xp": ns, "x": x, "i": ns.argmax(x[0, 0, 0])})
        return x

    x, like_numpy = np.arange(16.0).reshape(2, 2, 2, 2), SimpleNamespace(put=np.put, argmax=np.argmax, compile=same)
    assert transform(write)(xp.asarray(x)).tolist() == write(x, like_numpy).tolist()


def follows_its_source(x, ns=xp):
    x, i = x * 1, ns.argmax(x[0, 0])
    row, again, part = x[i], x[i], x[:, i][1:]
    x[i] /= 2
    row[0] += x[0, 0]
    x *= x
    return row + again * part


@each("transform", [*TRANSFORMS, lambda f: xp.compile(f, fullgraph=True)])
def test_what_a_scalar_index_gives_follows_its_source(transform):
    x = np.arange(8.0).reshape(2, 2, 2)
    assert transform(follows_its_source)(xp.asarray(x)).tolist() == follows_its_source(x, np).tolist()


@pytest.mark.filterwarnings("ignore:.*eagerly")
@each(
    "body",
    [
        "a = x[i, i, ...]; a += 8; return x + 0", "a = x[i, i, ...]; x += 8; return a + 0",
        "r = x[i]; x.detach()[...] -= 1; return r * 1", "x[i].detach()[...] = 3; return x + 0",
        "x[i].view(xp.int64)[...] = 0; return x + 0", "r = x[i]; r.__iadd__(1); r[0] = 0; return x + 0",
        "a = x[i]; x.setflags(write=False); a[0] = 3; return x + 0",
    ],
)  # fmt: skip
def test_compiling_keeps_every_alias_of_such_a_view(body):
    exec(f"def f(x, i): {body}", scope := {"xp": xp})
    got, want = (
        f(xp.asarray([[1.0, 2], [3, 4]]), xp.argmax(xp.arange(2))) for f in (xp.compile(scope["f"]), scope["f"])
    )
    assert got.tolist() == want.tolist()


def test_one_that_was_taken_without_a_gradient_stays_a_constant():
    def loss(x):
        y = x * 1
        with xp.no_grad():
            row = y[xp.argmax(x[0])]
        y *= 2
        return xp.sum(row * x[0])

    x = xp.asarray([[1.0, 2], [3, 4]])
    for slope in (xp.grad(loss)(x), xp.compile(xp.grad(loss))(x), xp.vmap(xp.grad(loss))(x[None])[0]):
        assert slope.tolist() == [[6, 8], [0, 0]]


def test_its_gradient_is_that_of_a_view():
    x, slope = xp.reshape(xp.arange(8.0), (2, 2, 2)), xp.grad(lambda x: xp.sum(follows_its_source(x)))
    by_member = xp.stack([slope(x), slope(xp.flip(x))])
    assert xp.vmap(slope)(xp.stack([x, xp.flip(x)])).tolist() == by_member.tolist()
    assert xp.compile(slope, fullgraph=True)(x).tolist() == by_member[0].tolist()


def test_a_compiled_function_leaves_no_link_on_its_argument():
    def halve_best(x):
        row = x[xp.argmax(x[:, 0])]
        x *= 0.5
        return xp.sum(row)

    x, compiled = xp.asarray([[1.0, 2], [8, 8]]), xp.compile(halve_best, fullgraph=True)
    assert [float(compiled(x)) for _ in range(3)] == [8, 4, 2]


def test_such_a_write_reaches_the_memory_of_another_library():
    source = np.ones((2, 2))
    xp.asarray(source)[xp.argmax(xp.ones(2))][0] = 2
    assert source.tolist() == [[2, 1], [1, 1]]


@each("transform", TRANSFORMS)
def test_other_writes_through_a_scalar_index_are_kept(transform):
    def write(x, ns=xp):
        x, i = x * 1, ns.argmax(x[0, 0])
        x[i] += 1
        x[i] @= x[0]
        x[i, 0] = 2
        row = x[i].copy()
        row[1] = 3
        return x + row

    x = np.arange(8.0).reshape(2, 2, 2)
    assert transform(write)(xp.asarray(x)).tolist() == write(x, np).tolist()


def test_two_such_rows_are_written_in_turn_once_their_source_has_no_name():
    x, i = xp.zeros((2, 2)), xp.argmax(xp.ones(2))
    first, second = x[i], x[i]
    del x
    first[0] = 1
    second += 2
    assert (first.tolist(), second.tolist()) == ([3, 2], [3, 2])


def test_arrays_made_from_a_scalar_leave_it_alone():
    s = xp.sum(xp.ones(2))
    for made in (xp.asarray(s), np.asarray(s), s[None]):
        assert changes_in_place(made)
    assert s == 2
    assert changes_in_place(xp.asarray(s, copy=False))
    assert s == 3


@each("method", ["random", "standard_normal", "normal", "uniform", "exponential", "gamma", "integers", "choice"])
def test_a_draw_without_a_size_is_a_scalar(method):
    draw, args = getattr(xp.random.default_rng(0), method), [3] * (method in ("gamma", "integers", "choice"))
    assert not changes_in_place(draw(*args))
    assert changes_in_place(draw(*args, size=()))


def test_what_is_imported_or_loaded_is_an_array():
    xp.save(file := io.BytesIO(), {"z": xp.asarray(1.0)})
    file.seek(0)
    for x in (xp.load(file)["z"], xp.asarray(np.float64(1)), xp.asarray(np.ones(())), xp.from_dlpack(np.ones(()))):
        assert changes_in_place(x)


@each("protocol", [4, 5])
def test_a_pickle_keeps_the_difference(protocol):
    z, s = pickle.loads(pickle.dumps(operands(xp)[2:], protocol))
    assert (changes_in_place(z), changes_in_place(s), z.item(), s.item()) == (True, False, 1.25, 3.5)


def test_leaves_their_gradients_and_buffers_change_in_place():
    leaves = [xp.log(xp.asarray(1.0)).requires_grad_(), nn.Parameter(xp.sum(xp.zeros(2)))]
    for _ in range(2):
        (leaves[0] * 2 + leaves[1] * 3).backward()
    for gradient in [leaf.grad for leaf in leaves]:
        gradient *= 0.5
    with xp.no_grad():
        for leaf in leaves:
            leaf -= leaf.grad
    assert [leaf.item() for leaf in leaves] == [-2, -3]
    assert all(changes_in_place(x) for x in (leaves[0].detach(), leaves[1].data, nn.Buffer(xp.sum(xp.ones(2)))))


def test_a_registered_buffer_changes_in_place():
    (module := nn.Module()).register_buffer("seen", xp.sum(xp.zeros(2)))
    for buffer in module.buffers():
        buffer += 1
    assert module.seen == 1


@each("number", [2.0, np.float64(2)])
def test_a_number_given_to_a_transform_rebinds(number):
    def f(x):
        old = x
        x += 1
        return x * old

    assert xp.grad(f)(number) == xp.jvp(f, (number,), (1.0,))[1] == xp.jacfwd(f)(number) == 5


@each("transform", [xp.grad, xp.jacrev, xp.jacfwd, lambda f: xp.compile(xp.grad(f))])
@each("f", [lambda zs: zs[0] * zs[1], lambda zs: zs[0] + zs[1], lambda zs: xp.sum(xp.stack(zs)), lambda zs: zs[0]])
def test_a_gradient_is_a_scalar_only_if_its_input_is(transform, f):
    assert list(map(changes_in_place, transform(f)(operands(xp)[2:]))) == [True, False]


def test_a_running_loss_leaves_its_first_term_alone():
    w = xp.asarray([1.0, 2.0]).requires_grad_()
    first = nn.functional.mse_loss(w, xp.zeros(2))
    loss, logged = first, first.detach()
    loss += xp.sum(w)
    logged += 1
    loss.backward()
    assert (first.item(), loss.item(), w.grad.tolist()) == (2.5, 5.5, [2, 3])


@each("name", ["SGD", "Adam", "AdamW", "Adamax", "NAdam", "RAdam", "RMSprop", "Adagrad", "Adadelta", "LBFGS"])
@each("dtype", [xp.float64, xp.float16])
def test_an_optimiser_moves_a_leaf_that_was_a_scalar_as_it_moves_a_vector(name, dtype):
    def trained(w):
        optimizer = getattr(optim, name)([w.requires_grad_()], lr=0.05)

        def closure():
            optimizer.zero_grad()
            (loss := xp.sum((w - 3) ** 2)).backward()
            return loss

        for _ in range(3):
            optimizer.step(closure)
            optimizer.load_state_dict(optimizer.state_dict())
        return w.item()

    assert trained(xp.sum(xp.zeros(1, dtype=dtype))) == trained(xp.zeros(1, dtype=dtype)) != 0


@each("device", ["cpu", "opencl:0"])
def test_a_compiled_function_tells_scalars_from_arrays(device):
    if not xp.device_available(device):
        pytest.skip("there is no such device")

    @xp.compile(fullgraph=True)
    def f(x):
        x += 1
        return x * 2

    g = xp.compile(lambda x: (xp.asarray(x * 2), x * 2, x.copy(), xp.vecdot(x[None], x[None])), fullgraph=True)
    for _ in range(2):
        z, s = operands(xp, device=device)[2:]
        assert (f(z).item(), f(s).item(), z.item(), s.item()) == (2.5, 9, 1.25, 3.5)
        assert not changes_in_place(f(z))
        assert list(map(changes_in_place, g(z))) == [True, False, True, False]
        assert list(map(changes_in_place, g(s))) == [True, False, False, False]
