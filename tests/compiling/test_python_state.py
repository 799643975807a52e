"""A compiled function sees each change to what it reads, and makes each change that the function makes."""

import collections
import contextlib
import contextvars
import copy
import dataclasses
import enum
import functools
import gc
import itertools
import math
import os
import random
import threading
import types
import typing
import weakref

import numpy as np
import pytest
from scenarios import across, assert_compiles, plain, thrice, traces

import arrayx as xp
from arrayx import nn

RATE = 1.0
SCENARIOS = []
X = xp.asarray([1.0, -2.0])


def scenario(f):
    SCENARIOS.append(f)
    return f


# Reads


@scenario
def rebound_global(wrap):
    global RATE
    f, seen = wrap(lambda x: x * RATE), []
    for RATE in (1.0, 5.0, 2, True, xp.asarray([3.0, 4.0]), 1.0):  # noqa: B007
        seen += thrice(f)
    return seen


@scenario
def shadowed_builtin(wrap):
    scope = {}
    exec("def f(x): return x * abs(-2)", scope)
    return across(wrap(scope["f"]), lambda: scope.update(abs=lambda n: n), lambda: scope.pop("abs"))


@scenario
def rebound_weights(wrap):
    w, seen = xp.ones(2), []
    f = wrap(lambda x: x * w)
    for _ in range(3):
        seen += thrice(f)
        w = w - 0.25
    return seen


@scenario
def setting_in_a_held_dict(wrap):
    class Scaled(nn.Module):
        def forward(self, x):
            return x * self.config["scales"][-1] + self.config.get("shift", 0) + ("flag" in self.config)

    model = Scaled()
    config = model.config = {"scales": [1.0]}
    changes = lambda: config["scales"].append(4.0), lambda: config.update(shift=2), lambda: config.update(flag=None)
    return across(wrap(model), *changes, lambda: setattr(model, "config", {"scales": (7,)}))


@scenario
def class_attributes_and_methods(wrap):
    class Base:
        scale = 2

        def shift(self):
            return 1

        def __call__(self, x):
            return x * self.scale + self.shift()

    class Derived(Base):
        def shift(self):
            return super().shift() * 10

    thing = Derived()
    return across(
        wrap(thing),
        lambda: setattr(Base, "scale", 3),
        lambda: setattr(Derived, "scale", 4),
        lambda: setattr(thing, "scale", 5),
        lambda: setattr(Base, "shift", lambda self: 2),
        lambda: setattr(thing, "shift", lambda: 7),
        lambda: setattr(Derived, "__call__", lambda self, x: -x),
    )


@scenario
def slots_properties_and_fallbacks(wrap):
    class Settings:
        __slots__ = ("_scale", "shift")

        @property
        def scale(self):
            return self._scale

        def __getattr__(self, name):
            return spare[name]

    settings, spare = Settings(), {"_scale": 2, "shift": 3}
    return across(
        wrap(lambda x: x * settings.scale + settings.shift),
        lambda: spare.update(shift=4),
        lambda: setattr(settings, "_scale", 5),
        lambda: setattr(settings, "shift", 6),
        lambda: delattr(settings, "_scale"),
    )


@scenario
def replaced_functions_and_defaults(wrap):
    def helper(x, options={"scale": 2}, *, shift=1):  # noqa: B006
        return x * options["scale"] + shift

    library = types.ModuleType("library")
    library.act = xp.tanh
    return across(
        wrap(lambda x: library.act(helper(x))),
        lambda: setattr(library, "act", xp.sin),
        lambda: helper.__defaults__[0].update(scale=3),
        lambda: helper.__kwdefaults__.update(shift=4),
        lambda: setattr(helper, "__code__", (lambda x, options, *, shift: -x).__code__),
    )


@scenario
def containers_that_built_in_functions_read(wrap):
    rows, names, queue = [[1, 2], [3]], {"a"}, collections.deque([1.5])

    def f(x):
        total = sum(map(len, rows)) + sum(itertools.chain.from_iterable(rows)) + max(queue) + ("b" in names)
        return x * total + xp.asarray(rows[0])[0] + len(f"{rows}") + any(row for row in rows[1:])

    changes = lambda: rows[1].clear(), lambda: rows[0].insert(0, 9), lambda: names.add("b"), lambda: queue.append(8.0)
    return across(wrap(f), *changes)


@scenario
def settings_behind_transforms(wrap):
    def loss(settings, x):
        return xp.sum(x**2) * settings["scale"]

    settings, axes = {"scale": 2}, [0]
    gradient, mapped = xp.grad(functools.partial(loss, settings)), xp.vmap(xp.sum, in_axes=axes)
    f = wrap(lambda x: gradient(x) + mapped(x[:, None] * xp.asarray([1.0, 3.0])))
    return across(f, lambda: settings.update(scale=3), lambda: axes.__setitem__(0, 1))


@scenario
def environment_context_and_thread(wrap):
    variable, local = contextvars.ContextVar("scale", default=1), threading.local()
    f = wrap(lambda x: x * variable.get() + getattr(local, "shift", 0) + len(os.environ.get("ARRAYX_TEST_WORD", "")))
    try:
        changes = lambda: variable.set(3), lambda: setattr(local, "shift", 2)
        return across(f, *changes, lambda: os.environ.update(ARRAYX_TEST_WORD="word"))
    finally:
        os.environ.pop("ARRAYX_TEST_WORD", None)


@scenario
def patterns_enums_and_weak_references(wrap):
    class Mode(enum.Enum):
        UP, DOWN = 1, -1

    @dataclasses.dataclass
    class Box(typing.Generic[typing.AnyStr]):
        mode: Mode
        size: int = 1

    box = Box(Mode.UP)
    reference = weakref.ref(box)

    def f(x):
        match reference():
            case Box(Mode.UP, size=size):
                return x * size * Box[str](Mode(1)).size
            case Box(mode):
                return x * mode.value

    return across(wrap(f), lambda: setattr(box, "size", 3), lambda: setattr(box, "mode", Mode.DOWN))


@scenario
def static_1_and_1_0(wrap):
    @dataclasses.dataclass
    class Box:
        x: object
        k: object = dataclasses.field(metadata={"static": True})

    f = wrap(lambda box: box.x * box.k)
    return [f(Box(xp.arange(2), k)).dtype for k in (1, 1.0, True, 1j)]


@scenario
def objects_that_are_or_are_not_one(wrap):
    def f(first, second, x, y):
        first["n"] = 5
        return x + second["n"] + (x is y)

    f, one, other = wrap(f), {"n": 1}, X * 2
    return [f({"n": 1}, {"n": 2}, X, other), f(one, one, X, X), f({"n": 1}, {"n": 2}, other, X), f(one, one, X, other)]


@scenario
def arguments_that_happen_to_share_elements(wrap):
    f, g = wrap(lambda a, b: a[1:] - b * 2), wrap(lambda x, y: x * weight + y)
    a, weight = xp.arange(4.0), xp.ones(2)
    y, pull = xp.vjp(xp.exp, X)
    h = wrap(pull)
    return f(a, a[1:]), f(a, xp.ones(3)), g(weight, weight[...]), g(X, X * 3), h(y), h(X * 5)


@scenario
def cached_functions_and_properties(wrap):
    calls = []

    @functools.cache
    def table(n):
        calls.append(n)
        return xp.arange(n) + offset

    class Lazy:
        @functools.cached_property
        def shift(self):
            calls.append("shift")
            return offset * 2

    def change():
        nonlocal offset
        offset = offset + 1
        table.cache_clear()

    lazy, offset = Lazy(), xp.ones(2)
    return across(wrap(lambda x: x + table(2) + lazy.shift), change, lambda: delattr(lazy, "shift")), calls


@scenario
def generators_with_a_seed(wrap):
    return thrice(wrap(lambda x: x * np.random.default_rng(3).normal(size=2) + random.Random(4).random() + math.pi))


# Effects


@scenario
def position_in_a_cache(wrap):
    class Decoder(nn.Module):
        def forward(self, x):
            self.cache[self.at] = x
            self.at += 1
            return self.cache * 1

    model = Decoder()
    model.cache, model.at = nn.Buffer(xp.zeros((4, 2))), 0
    return thrice(wrap(model)), model.at


@scenario
def state_in_a_dict(wrap):
    state = {"h": xp.zeros(2), "first": 0, "last": 0}

    def step(x):
        state["h"] = state["h"] + x
        state["first"] = state.pop("first") + 1
        state.setdefault("made", []).append(x)
        return state["h"] * 2

    return thrice(wrap(step)), state


@scenario
def stores_of_what_is_there_already(wrap):
    state, items = {"mode": "on"}, [0]

    def f(x):
        state.update(mode="on")
        items[0] = 0
        return x

    f = wrap(f)
    f(X)
    state["mode"], items[0] = "off", 5
    f(X)
    return state, items


@scenario
def cells_globals_classes_and_slots(wrap):
    class Counted:
        __slots__ = ("last", "spare")
        calls = 0

    def f(x):
        nonlocal total
        global RATE
        total, RATE, thing.last = total + x, RATE * 2, x * 2
        Counted.calls += 1
        f.calls = getattr(f, "calls", 0) + 1
        del thing.spare
        return total * thing.calls

    global RATE
    total, thing, RATE, g, seen = xp.zeros(2), Counted(), 1.0, wrap(f), []
    for _ in range(40):
        thing.spare = None
        seen.append((g(X), total, RATE, thing.last, Counted.calls, f.calls, hasattr(thing, "spare")))
    return seen


@scenario
def logs_that_only_grow(wrap):
    losses, recent = [], collections.deque(maxlen=2)
    counts, groups = collections.Counter(), collections.defaultdict(list)

    def f(x):
        losses.append(xp.sum(x))
        losses.extend([1, x])
        recent.append({"x": x + 1})
        counts["calls"] += 1
        groups["all"].append(len(x))
        return x

    f = wrap(f)
    return [f(X * i) for i in range(40)], losses, recent, counts, groups


@scenario
def growing_list(wrap):
    past = []

    def f(x):
        past.append(x * 2)
        return xp.sum(xp.stack(past))

    return thrice(wrap(f))


@scenario
def other_changes_to_containers(wrap):
    window, seen, ordered = [X, X], set(), collections.OrderedDict(a=1, b=2)

    def f(x):
        window.pop(0)
        window.insert(1, x * 3)
        seen.add(len(seen))
        ordered.move_to_end(next(iter(ordered)))
        return window[0] + len(seen)

    return thrice(wrap(f)), window, seen, ordered


@scenario
def a_container_that_is_an_argument(wrap):
    def f(state):
        state["total"] = state["total"] + 1
        state["log"] += [state["same"]]

    f, state = wrap(f), {"total": xp.zeros(()), "log": (log := []), "same": X}
    return [f(state) for _ in range(3)], state, log[0] is X, state["log"] is log


@scenario
def hook_that_keeps_activations(wrap):
    model, kept, log = nn.Sequential(nn.ReLU(), nn.Flatten(0)), {}, []
    model[0].register_forward_hook(lambda module, args, out: kept.update(features=out))
    handle = model[1].register_forward_pre_hook(lambda module, args: log.append(args))
    f = wrap(model)
    seen = [plain((f(xp.full(2, i)), kept["features"])) for i in (1.0, 2.0, 3.0)]
    handle.remove()
    return seen, f(X), log


@scenario
def buffers_that_are_made_and_replaced(wrap):
    class Running(nn.Module):
        def forward(self, x):
            if not hasattr(self, "mean"):
                self.mean = nn.Buffer(xp.zeros_like(x), persistent=False)
            self.mean = 0.5 * self.mean + x
            return self.mean

    model = Running()
    return thrice(wrap(model)), list(model.named_buffers()), list(model.state_dict())


@scenario
def results_that_are_or_share_what_is_kept(wrap):
    def f(x):
        y = state["y"] = x * 2
        shared = state["list"] = [y, y[:1]]
        shared.append(shared)
        state["x"] = x
        return y, shared, state, x[1:]

    f, state, seen = wrap(f), {}, []
    for _ in range(3):
        y, shared, same, rest = f(x := X.copy())
        shared[1][0] = rest[0] = 7
        seen += [y is state["y"], shared is state["list"], shared[2] is shared, same is state, state["x"] is x, y, x]
    return seen


@scenario
def results_of_the_users_classes(wrap):
    @dataclasses.dataclass(frozen=True, slots=True)
    class Pair:
        first: object
        second: object

    class Output:
        def __init__(self, y):
            self.y, self.parts = y, parts(y, {1, 2})

        def __repr__(self):
            return f"Output({self.y}, {self.parts})"

    parts = collections.namedtuple("Parts", "y tags")
    return thrice(wrap(lambda x: (Pair(x + 1, types.SimpleNamespace(y=-x)), Output(x * 2), np.arange(2))))


@scenario
def copies_and_context_managers(wrap):
    @contextlib.contextmanager
    def scaled(factor):
        settings.scale *= factor
        try:
            yield
        finally:
            settings.scale /= factor
            settings.exits += 1

    def f(x):
        with scaled(2), xp.no_grad(), xp.default_device("cpu"), contextlib.suppress(KeyError):
            return x * copy.copy(settings).scale * copy.deepcopy(nested)["a"][0]

    settings, nested = types.SimpleNamespace(scale=1.0, exits=0), {"a": [2]}
    return across(wrap(f), lambda: setattr(settings, "scale", 3.0), lambda: nested["a"].insert(0, 5)), settings


@scenario
def subclasses_of_arrays(wrap):
    class Measured(xp.Array):
        def total(self):
            return self.unit * xp.sum(self)

    class Scaled(nn.Parameter):
        pass

    def f(x, w):
        y = (x * w).detach().as_subclass(Measured)
        y.unit = x.unit * 2
        return x.total(), type(w).__name__, y

    f, w, seen = wrap(f), Scaled(X.copy()), []
    for unit in (2, 3):
        x = X.as_subclass(Measured)
        x.unit = unit
        seen += [result := f(x, w), result[2].unit, f(x, nn.Parameter(X * 2))]
    return seen


@scenario
def stand_ins_within_and_without(wrap):
    model = nn.Linear(2, 1, dtype="float64")
    nn.init.ones_(model.weight), nn.init.zeros_(model.bias)
    inner, outer = wrap(model), wrap(lambda w, x: nn.functional_call(model, {"weight": w}, x))
    weights = [xp.full((1, 2), float(i)) for i in (2, 3)]
    return [(inner(X), nn.functional_call(inner, {"weight": w}, X), outer(w, X)) for w in weights]


@pytest.mark.parametrize("run", SCENARIOS)
def test_it_compiles_whole_and_does_the_same(run):
    assert_compiles(run)


def test_another_object_of_the_same_make_needs_no_trace():
    def make(w):
        return lambda x: x * w

    f = xp.compile(lambda batch, act, options: act(batch.x) * options["scale"])
    for i in range(5):
        assert f(types.SimpleNamespace(x=X * i), make(X + i), {"scale": 2}).tolist() == (X * i * (X + i) * 2).tolist()
    assert traces(f) == 1


def test_what_is_not_read_is_not_guarded():
    settings = {"scale": 2, "step": "0", "file": threading.Lock()}

    def f(x, verbose=False):
        if verbose:
            print(x)
        return x * settings["scale"]

    f = xp.compile(f, fullgraph=True)
    for step in range(3):
        settings["step"] = str(step)
        assert f(X).tolist() == [2, -4]
    assert traces(f) == 1


def test_a_trace_keeps_no_argument_and_no_old_state_alive():
    class Holder:
        def __init__(self):
            self.x = xp.ones(100_000)

    def f(holder):
        state["last"] = holder.x[1:] * 2
        return holder.x[0] + state["last"][0]

    f, state, before = xp.compile(f), {}, xp.memory_stats()["live_bytes"]
    gc.disable()
    try:
        for _ in range(2):
            f(Holder())
            state.clear()
            assert xp.memory_stats()["live_bytes"] < before + 10_000
    finally:
        gc.enable()


def test_explain_says_what_is_fused_and_guarded_and_why_it_traced_again():
    def step(x, rate):
        state["h"] = xp.tanh(state["h"] * rate + x)
        return state["h"] @ x if state["mode"] == "dot" else state["h"][0].tolist()

    f, state = xp.compile(step), {"h": xp.zeros(100), "mode": "dot"}
    assert "no traces" in f.explain()
    f(x := xp.ones(100), 0.5), f(x, 0.25)
    text = f.explain()
    for part in ("Fused: [multiply add tanh]", "Not fused: matmul", "Changes: state['h']", "as rate changed"):
        assert part in text
    assert "state['mode'] = 'dot'" in text
    state["mode"] = "first"
    with pytest.warns(UserWarning):
        f(x, 0.5)
    assert "ran eagerly, as it needs the value" in f.explain() and "state['mode'] changed" in f.explain()
    model = xp.compile(nn.Linear(2, 2, dtype="float64"))
    model(X)
    assert "self.weight" in model.explain()
    small = xp.compile(lambda x: xp.tanh(x * 2) @ x)
    small(X)
    assert "In registers: [multiply tanh matmul]" in small.explain()
