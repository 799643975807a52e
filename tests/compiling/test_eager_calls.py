"""What a trace cannot record runs eagerly, once, and errors come where the function meets them."""

import contextlib
import io
import itertools
import logging
import operator
import queue
import random
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scenarios import across, assert_compiles, assert_runs_eagerly, plain, thrice, traces

import arrayx as xp
from arrayx import nn

SCENARIOS = []
X = xp.asarray([1.0, -2.0])


def eager(cause):
    def register(f):
        SCENARIOS.append(pytest.param(f, cause, id=f.__name__))
        return f

    return register


@eager("has a branch")
def effects_before_a_branch(wrap):
    state, cache = {"calls": 0}, xp.zeros(2)

    def step(x):
        state["calls"] += 1
        cache[...] += x
        return cache * state["calls"] if xp.sum(cache) > 3 else None

    return thrice(wrap(step)), state, cache


@eager("range_iterator")
def iterator(wrap):
    batches = iter(range(10))
    return thrice(wrap(lambda x: x * next(batches))), next(batches)


@eager("generator")
def loop_over_a_generator(wrap):
    batches = (i for i in range(10))
    return thrice(wrap(lambda x: sum(x * i for i in itertools.islice(batches, 2))))


@eager("Generator")
def numpy_noise(wrap):
    rng = np.random.default_rng(0)
    return thrice(wrap(lambda x: x + rng.normal()))


@eager("RandomState|normal")
def numpys_global_noise(wrap):
    np.random.seed(0)
    return thrice(wrap(lambda x: x + np.random.normal()))


@eager("Random")
def pythons_noise(wrap):
    random.seed(0)
    return thrice(wrap(lambda x: x + random.uniform(0, 1)))


@eager("no seed")
def a_generator_with_no_seed(wrap):
    return len({str(y) for y in thrice(wrap(lambda x: x * 0 + np.random.default_rng().normal()))})


@eager("time.monotonic")
def the_clock(wrap):
    return thrice(wrap(lambda x: x * (time.monotonic() > 0)))


@eager("print")
def printing(wrap):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        return thrice(wrap(lambda x: print("called") or x)), out.getvalue()


@eager("hands print")
def printing_through_map(wrap):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        return thrice(wrap(lambda x: list(map(print, "ab")) and x)), out.getvalue()


@eager("hands list.append")
def appending_through_map(wrap):
    log = []
    return thrice(wrap(lambda x: list(map(log.append, [x + 1])) and x)), log


@eager("StringIO")
def a_file(wrap):
    file = io.StringIO()
    return thrice(wrap(lambda x: x * file.write("ab"))), file.getvalue()


@eager("lock|Lock")
def a_queue(wrap):
    results = queue.Queue()
    return thrice(wrap(lambda x: results.put(x * 2))), [results.get() for _ in range(3)]


@eager(".")
def a_logger(wrap):
    logger, file = logging.Logger("own"), io.StringIO()
    logger.addHandler(logging.StreamHandler(file))
    logger.isEnabledFor(logging.INFO)
    return thrice(wrap(lambda x: logger.info("%d", len(x)) or x)), file.getvalue()


@eager("bytearray")
def a_bytearray(wrap):
    data = bytearray(b"\1")

    def f(x):
        data[0] += 1
        return x * data[0]

    return thrice(wrap(f))


@eager("writes to a NumPy array")
def a_write_by_numpy(wrap):
    counts = np.zeros(2)

    def f(x):
        counts[0] += 1
        return x * counts

    return thrice(wrap(f)), counts


@eager("has NumPy change an array")
def an_out_argument_of_numpys(wrap):
    counts = np.zeros(2)
    return thrice(wrap(lambda x: x * np.add(counts, 1, counts))), counts


@eager("shares its memory")
def a_buffer_that_is_refilled(wrap):
    def f(x):
        buffer = np.ones(2)
        first = x * buffer
        buffer[0] = 5
        return first + x * buffer

    return thrice(wrap(f))


@eager("reads with NumPy")
def numpy_after_a_write(wrap):
    a = np.zeros(2)

    def f(x):
        xp.asarray(a)[...] = x
        return x * a.sum()

    return thrice(wrap(f))


@eager("needs the value")
def swallowed_error(wrap):
    def f(x):
        try:
            positive = bool(xp.all(x > 1))
        except Exception:
            positive = False
        return x if positive else -x

    return thrice(wrap(f))


@eager("needs the value")
def swallowed_by_a_bare_except(wrap):
    def f(x):
        try:
            return x * x.tolist()[0]
        except:  # noqa: E722
            return -x

    return thrice(wrap(f))


@eager(".")
def other_thread(wrap):
    def f(x):
        y = x * 1234.5
        with ThreadPoolExecutor(1) as pool:
            return x * pool.submit(lambda: float(xp.sum(y))).result()

    return thrice(wrap(f))


@eager("goes on after an error")
def a_caught_index_error(wrap):
    total = xp.zeros(2)

    def f(x):
        total[...] += x
        try:
            return x[x.astype(int)]
        except IndexError:
            return -total

    return thrice(wrap(f)), total


@eager("property scale")
def a_native_property(wrap):
    class Settings:
        scale, _scale = property(operator.attrgetter("_scale")), 1

    settings = Settings()
    return across(wrap(lambda x: x * settings.scale), lambda: setattr(settings, "_scale", 2))


@eager("__getitem__ is not written in Python")
def a_borrowed_special_method(wrap):
    class Settings:
        __getitem__, scale = object.__getattribute__, 1

    settings = Settings()
    return across(wrap(lambda x: x * settings["scale"]), lambda: setattr(settings, "scale", 2))


@eager("__subclasses__")
def a_registry_of_subclasses(wrap):
    base, kept = type("Base", (), {}), []
    return across(wrap(lambda x: x * len(base.__subclasses__())), lambda: kept.append(type("Derived", (base,), {})))


@eager("new Tagged")
def a_string_with_attributes(wrap):
    class Tagged(str):
        pass

    def f(x):
        text = Tagged("y")
        text.y = x * 2
        return text

    f = wrap(f)
    return f(X).y, f(X * 3).y


@eager("base")
def the_base_of_an_argument(wrap):
    f = wrap(lambda x: x.base is None)
    return f(X[:1]), f(X[:1].copy())


@eager("part of an outside NumPy array")
def a_row_of_numpys(wrap):
    f, a = wrap(lambda a: xp.asarray(next(iter(a)))), np.ones((2, 2))
    row = f(a)
    a[0] = 9
    return row


@eager("needs the value")
def a_saved_batch_that_is_then_refilled(wrap):
    def step(w, batch):
        loss = xp.sum(w * batch)
        return loss, loss.detach().tolist()

    loss, _ = wrap(step)(w := X.copy().requires_grad_(), batch := np.ones(2))
    batch[:] = 9
    loss.backward()
    return w.grad


@eager("hook")
def gradient_hook(wrap):
    def f(x):
        y = x * x
        y.register_hook(lambda g: seen.append(g))
        return xp.sum(y * y)

    g, seen = wrap(f), []
    for value in (1.0, 2.0, 3.0):
        g(xp.asarray([value]).requires_grad_()).backward()
    return seen


@eager("holds a new object")
def a_backward_rule_that_is_made_in_each_call(wrap):
    def f(x):
        reverse = xp.custom_vjp(lambda x: x)
        reverse.defvjp(lambda x: (x, None), lambda _, g: (scales.pop() * g,))
        return xp.sum(reverse(x))

    f, scales = wrap(f), [1.0, 2.0]
    return xp.grad(f)(X), xp.grad(f)(X), scales


@eager("tracking")
def making_a_view_into_a_leaf(wrap):
    f, arrays = wrap(lambda x: x.requires_grad_() * 2), [X.copy()[::-1] for _ in range(2)]
    return list(map(f, arrays)), arrays


@eager("grad mode")
def a_mode_that_is_left_changed(wrap):
    f, seen = wrap(lambda x: xp.set_grad_enabled(False) and x), []
    for _ in range(2):
        with xp.enable_grad():
            seen += [f(X), xp.is_grad_enabled()]
    return seen


@eager("set_default_dtype")
def a_setting(wrap):
    f = wrap(lambda x: xp.set_default_dtype("float32"))
    try:
        return [(f(X), xp.get_default_dtype(), xp.set_default_dtype("float64")) for _ in range(2)]
    finally:
        xp.set_default_dtype("float64")


@eager("makes arrayx warn")
def a_warning_of_ours(wrap):
    f, seen = wrap(lambda x: nn.functional.softmax(x)), []
    show = warnings.showwarning
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        seen += thrice(f)
    for each in caught:
        if "eagerly" in str(each.message):
            show(each.message, each.category, each.filename, each.lineno)
    return seen, sum("no dim" in str(each.message) for each in caught)


@eager("keeps a new function")
def a_closure_as_the_result(wrap):
    f = wrap(lambda x: lambda y=x * 2: y)
    return [f(X * i)() for i in (1, 2)]


@eager("makes a .*Noisy")
def an_object_with_a_finalizer(wrap):
    class Noisy:
        def __del__(self):
            log.append("gone")

    log = []
    return thrice(wrap(lambda x: Noisy() and x)), log


@eager("checkpoint")
def within_a_checkpoint(wrap):
    return thrice(xp.checkpoint(wrap(xp.sin)))


@eager("the mode Mode")
def within_a_mode(wrap):
    with xp.modes.Mode():
        return thrice(wrap(xp.sin))


@eager("profile")
def spans_and_counters_within_a_profile(wrap):
    def f(x):
        with xp.profiler.span("part"):
            xp.profiler.count("rows", len(x))
            return x * 2

    f = wrap(f)
    before = thrice(f)
    with xp.profiler.profile() as profile:
        return before, thrice(f), profile.counters, profile.spans["part"].calls


@eager("more than its values")
def on_meta(wrap):
    return wrap(xp.sin)(xp.ones(2, device="meta")).shape


@eager("another array shares")
def arguments_that_overlap(wrap):
    def f(a, b):
        a += 1
        return b * 1

    f, x = wrap(f), xp.zeros(3)
    return f(x[:2], xp.zeros(2)), f(x[:2], x[1:]), f(x[:2], x[1:]), f(x[:2], xp.zeros(2))


@eager("traced again, as self.at changed")
def a_position_that_keeps_moving(wrap):
    class Decoder(nn.Module):
        def forward(self, x):
            self.at += 1
            return self.table[self.at] * x

    model = Decoder()
    model.table, model.at = list(xp.arange(100.0)), 0
    f = wrap(model)
    return [f(X) for _ in range(50)]


@eager("layout of x changed")
def a_length_that_keeps_growing(wrap):
    f = wrap(lambda x: xp.sum(x) * len(range(len(x))))
    return [f(xp.ones(n)) for n in range(100)]


@pytest.mark.parametrize(("run", "cause"), SCENARIOS)
def test_it_runs_eagerly_with_one_warning_and_does_the_same(run, cause):
    assert_runs_eagerly(run, cause)


def test_the_warning_names_the_line_of_a_value_that_keeps_changing():
    def f(x, i):
        y = x * 2
        return y[range(100)[i]]

    g, x = xp.compile(f), xp.arange(100.0)
    with pytest.warns(UserWarning, match=f"line {f.__code__.co_firstlineno + 2}") as caught:
        assert [g(x, i).item() for i in range(100)] == list(range(0, 200, 2))
    assert len(caught) == 1 and traces(g) < 20


def test_a_refused_call_changes_nothing():
    def f(x):
        state["calls"] += 1
        log.append(x + xp.random.random(2))
        x += 1
        return print(x)

    state, log, before = {"calls": 0}, [], xp.random.get_state()
    with pytest.raises(TypeError, match=f"line {f.__code__.co_firstlineno + 4}"):
        xp.compile(f, fullgraph=True)(x := X.copy())
    assert (state, log, x.tolist(), xp.random.get_state()) == ({"calls": 0}, [], X.tolist(), before)


def test_an_inner_function_that_must_compile_whole_does_so_in_any_trace():
    inner = xp.compile(lambda x: x * x.tolist()[0], fullgraph=True)
    with pytest.raises(TypeError, match="fullgraph"):
        xp.compile(lambda x: inner(x + 1))(X)


FAILURES = {
    "index": lambda x: x[x.astype(int)],
    "unused index": lambda x: (x[x.astype(int)], x)[1],
    "write": lambda x: x.copy().__setitem__(x.astype(int), 0),
    "singular": lambda x: xp.linalg.inv(xp.diag(x - 2)),
    "label": lambda x: nn.functional.cross_entropy(xp.eye(2), x.astype(int)),
    "power": lambda x: 2 ** (1 - x.astype(int)),
    "check": lambda x: xp.quantile(x, x[0] - 0.5),
}


@pytest.mark.parametrize("fail", FAILURES.values(), ids=FAILURES)
@pytest.mark.parametrize("values", [(1, 2, 1, 2), (2, 1, 2)])
def test_an_error_of_the_values_comes_between_the_same_effects(fail, values):
    def run(wrap):
        def f(x):
            log.append("before")
            total[...] += x
            y = fail(x)
            log.append("after")
            total[...] *= 2
            return y

        f, log, total = wrap(f), [], xp.zeros(2)
        for value in values:
            try:
                log.append(f(xp.full(2, float(value))))
            except (IndexError, ValueError) as error:
                log.append(str(error))
        return log, total

    assert_compiles(run)


@pytest.mark.parametrize("kind", [ValueError, KeyboardInterrupt])
def test_what_came_before_an_exception_has_happened_once(kind):
    def run(wrap):
        def f(x, is_bad):
            x += 1
            log.append(x * 2)
            if is_bad:
                raise kind("bad")
            return x

        f, log, x = wrap(f), [], X.copy()
        for is_bad in (True, False, True):
            with contextlib.suppress(kind):
                log.append(plain(f(x, is_bad)))
        return log, x

    assert_compiles(run)


def test_a_library_that_probes_for_laziness_has_its_branches_guarded():
    def run(wrap):
        def is_lazy(x):
            try:
                bool(x[0])
            except Exception:
                return True
            return False

        f = wrap(lambda x: x * 0 if is_lazy(x) else x * 2 if xp.all(x > 1) else -x)
        return thrice(f) + thrice(f)

    assert_compiles(run)


def test_tracing_allocates_nothing_that_fusion_removes(python):
    code = """
import resource, arrayx as xp
x, f = xp.arange(30_000, dtype="float32"), xp.compile(lambda x: xp.count_nonzero((x[:, None] - x) * 2 > 0))
f(x[:2000])
resource.setrlimit(resource.RLIMIT_AS, (int(open("/proc/self/statm").read().split()[0]) * 4096 + 2**28,) * 2)
print(f(x).item())
"""
    assert int(python("-c", code)) == 30_000 * 29_999 // 2
