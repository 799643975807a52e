"""The tape cannot tell a compiled call from the function's: hooks, second derivatives, views and kept results."""

import numpy as np
import pytest
from scenarios import traces

import arrayx as xp
from arrayx import nn

X = xp.asarray([1.0, -2.0, 3.0, 0.5])


def assert_alike(run):
    want = run(lambda f: f)
    for got, expected in zip(run(lambda f: xp.compile(f, fullgraph=True)), want, strict=True):
        np.testing.assert_allclose(got.detach(), expected.detach(), rtol=1e-12, atol=1e-14)


@xp.custom_jvp
def steeper(x):
    return x * x


steeper.defjvp(lambda primals, tangents: (steeper(*primals), 3 * primals[0] ** 2 * tangents[0]))


def written(x):
    y = xp.sin(x)
    y[1:] *= x[:-1]
    return y


@pytest.mark.parametrize(
    "f",
    [
        lambda x: xp.tanh(x) * x.detach() * x[::-1],
        written,
        steeper,
        lambda x: xp.checkpoint(lambda y: xp.exp(xp.sin(y)))(x * 2),
        lambda x: xp.linalg.solve(xp.reshape(x, (2, 2)), x[:2]),
        lambda x: xp.linalg.eigvalsh(xp.diag(x * x) + 1),
        lambda x: nn.functional.layer_norm(x, (4,)) * x,
        lambda x: xp.linalg.vector_norm(x) ** 2,
    ],
)
def test_a_recorded_backward_pass_goes_through(f):
    def run(wrap):
        g, found = wrap(f), []
        for scale in (1, 2):
            x = (X * scale).requires_grad_()
            xp.sum(g(x * 1) ** 2).backward(create_graph=True)
            first, x.grad = x.grad, None
            xp.sum(first * first).backward()
            found += [first, x.grad]
        return found

    assert_alike(run)


@pytest.mark.parametrize("shape", [(2, 2), (1, 2, 2)])
def test_a_hook_on_a_kept_activation_sees_its_whole_gradient(shape):
    def run(wrap):
        xp.random.seed(0)
        model, kept, seen = nn.Sequential(nn.Linear(2, 3), nn.Flatten(), nn.Tanh()).double(), {}, []
        for layer in model[:2]:
            layer.register_forward_hook(lambda module, args, y: kept.update({module: y}))
        f = wrap(model)
        for hooked in (None, model[0], model[1]):
            y = f(xp.reshape(X, shape))
            if hooked is not None:
                kept[hooked].register_hook(lambda g: seen.append(g) or g * 2)
            (xp.sum(y**2) + xp.sum(kept[model[0]])).backward()
        return [*seen, *[p.grad for p in model.parameters()]]

    assert_alike(run)


def test_a_state_that_is_carried_keeps_its_graph():
    def run(wrap):
        class Cell(nn.Module):
            def forward(self, x):
                self.h = xp.tanh(self.h * self.w + x)
                return xp.sum(self.h)

        cell, steps = Cell(), xp.reshape(xp.sin(xp.arange(80.0)), (20, 4)).requires_grad_()
        cell.w, cell.h = nn.Parameter(X / 4), xp.zeros(4)
        f = wrap(cell)
        sum(f(x) for x in steps * 2).backward()
        assert f is cell or traces(f) == 2
        return cell.w.grad, steps.grad

    assert_alike(run)


def test_many_results_have_their_gradients():
    def run(wrap):
        x = X.copy().requires_grad_()
        results = wrap(lambda x: [xp.sin(x * k) for k in range(12)])(x)
        xp.sum(results[3] * results[11]).backward()
        return [x.grad]

    assert_alike(run)


def test_a_repeated_eigenvalue_has_its_gradient():
    def run(wrap):
        def root(a):
            values, vectors = xp.linalg.eigh(a)
            return (vectors * xp.sqrt(values)) @ vectors.T

        f, weights = wrap(root), xp.reshape(X, (2, 2))
        return [xp.grad(lambda a: xp.sum(f(a) * weights))(a) for a in (xp.eye(2), xp.diag(X[::2]), xp.eye(2) * 2)]

    assert_alike(run)


@pytest.mark.filterwarnings("ignore:compiled .* runs eagerly")
@pytest.mark.parametrize("transform", [xp.grad, lambda f: lambda x: xp.vmap(f)(xp.stack([x, x * 2]))])
def test_views_stay_true_when_a_call_goes_on_eagerly(transform):
    def inner(view, whole):
        part = view[1:]
        len(str(np.random.default_rng()))
        part *= whole[:2]
        whole[1] *= 3
        return view * whole[1:]

    def outer(f):
        return lambda x: xp.sum(f((y := x * 1)[1:], y)) + xp.sum(y**2)

    np.testing.assert_allclose(transform(outer(xp.compile(inner)))(X), transform(outer(inner))(X))


@pytest.mark.parametrize("kind", ["jvp", "vjp", "vjp within jvp"])
@pytest.mark.parametrize("create_graph", [False, True])
def test_the_users_rules_run_as_often_as_they_would(kind, create_graph):
    def run(wrap):
        def counted(g):
            calls[0] += 1
            return g * calls[0] * xp.random.uniform(1, 2)

        scaled, outer, calls, found = xp.custom_vjp(lambda x, k: x * k, (1,)), xp.custom_jvp(lambda x: x * 1), [0], []
        scaled.defvjp(lambda x, k: (x * k, (x, x.shape)), lambda k, kept, g: (counted(g) * k * kept[1][0] * kept[0],))
        outer.defjvp(lambda x, t: (x[0] * 1, counted(t[0]) if kind == "jvp" else scaled(t[0], 3)))
        f = wrap(lambda x: xp.sum((scaled(x * 1, 2) if kind == "vjp" else outer(x * 1)) ** 2))
        xp.random.seed(0)
        for scale in (1, 2, 3):
            f(x := (X * scale).requires_grad_()).backward(create_graph=create_graph)
            found += [x.grad, xp.asarray(calls), xp.random.uniform(size=1)]
        return found

    assert_alike(run)


@pytest.mark.parametrize("wrap", [lambda f: f, xp.compile])
def test_a_backward_pass_frees_what_it_goes_through_and_no_more(wrap):
    def f(x, w):
        h = xp.tanh(x)
        return xp.sum(h * h), xp.sum(xp.sin(h)), xp.sum(w * w)

    x, w = X.copy().requires_grad_(), X.copy().requires_grad_()
    loss, metric, penalty = wrap(f)(x, w)
    metric.backward(retain_graph=True)
    loss.backward()
    for result in (loss, metric):
        with pytest.raises(RuntimeError, match="freed"):
            result.backward()
    penalty.backward()
    assert w.grad.tolist() == (2 * X).tolist()


@pytest.mark.parametrize("is_apart", [False, True])
def test_a_loss_that_is_kept_holds_no_activations(is_apart):
    w = xp.ones(100_000).requires_grad_()
    f = xp.compile(lambda: (xp.sum((h := xp.tanh(w * 2)) * h), xp.sum(xp.exp(w if is_apart else h))), fullgraph=True)
    f()[0].backward()
    before, kept = xp.memory_stats()["live_bytes"], []
    for _ in range(3):
        kept.append(f()[: 2 - is_apart])
        kept[-1][0].backward()
    assert xp.memory_stats()["live_bytes"] < before + w.nbytes
