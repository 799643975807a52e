"""State that a function reaches through the interpreter or the standard library, with no instruction of its own."""

import abc
import contextvars
import functools
import itertools
import re
import sys
import types
import typing

import numpy as np
import pytest
from scenarios import across, assert_compiles, plain, thrice, traces

import arrayx as xp

SCENARIOS = []
X = xp.asarray([1.0, -2.0])


def scenario(f):
    SCENARIOS.append(f)
    return f


@scenario
def items_as_attributes(wrap):
    class Config(dict):
        __getattr__, __setattr__, __delattr__ = dict.get, dict.__setitem__, dict.__delitem__

    def f(x):
        config.last = config.spare = x * config.scale
        del config.spare
        return x + (config.shift or 0)

    config = Config(scale=2)
    return across(wrap(f), lambda: config.update(scale=3), lambda: config.update(shift=1)), config, vars(config)


@scenario
def a_dict_that_is_its_own_attributes(wrap):
    class Record(dict):
        def __init__(self, **items):
            super().__init__(**items)
            self.__dict__ = self

    f = wrap(lambda x: Record(y=x * 2))
    results = [f(X), f(X * 2)]
    for result in results:
        result.added = 1
    return results


@scenario
def members_of_a_frozenset(wrap):
    class Layer:
        scale, calls = 1, 0

    def f(x):
        for member in members:
            member.calls += 1
            x = x * member.scale
        return x

    members = frozenset([layer := Layer()])
    return across(wrap(f), lambda: setattr(layer, "scale", 3)), layer.calls


@scenario
def default_of_a_context_variable(wrap):
    variable = contextvars.ContextVar("settings", default=(settings := {"scale": 1}))
    return across(wrap(lambda x: x * variable.get()["scale"]), lambda: settings.update(scale=2))


@scenario
def abstract_classes_and_protocols(wrap):
    @typing.runtime_checkable
    class Biased(typing.Protocol):
        bias: float

    class Scaled(abc.ABC):  # noqa: B024
        pass

    class Layer:
        pass

    layer = Layer()
    f = wrap(lambda x: x + isinstance(layer, Biased) + 2 * isinstance(layer, int | Scaled))
    return across(f, lambda: setattr(layer, "bias", 0.5), lambda: Scaled.register(Layer))


@scenario
def attributes_that_are_forwarded(wrap):
    class Meta(type):
        shift = 0.5

    class Box(typing.Generic[typing.AnyStr], metaclass=Meta):
        scale = 1

        def method(self):
            pass

    box, Box.method.weight = Box(), 1
    return across(
        wrap(lambda x: (x * Box[str].scale * box.method.weight + Box.shift, Box.__name__)),
        lambda: setattr(Box, "scale", 2),
        lambda: setattr(Box.method, "weight", 3),
        lambda: setattr(Box, "__name__", "Crate"),
        *[functools.partial(setattr, Meta, "shift", shift) for shift in (1.5, 2.5, 3.5)],
    )


@scenario
def copies_and_proxies(wrap):
    class Options(typing.TypedDict):
        scale: int

    class Defaults:
        shift: int = 1

    options = {"scale": 1}
    proxy = types.MappingProxyType(options)
    return across(
        wrap(lambda x: x * Options(options)["scale"] + {**vars(Defaults)}["shift"] + len(proxy) * proxy["scale"]),
        lambda: options.update(scale=2),
        lambda: options.update(more=None),
        lambda: setattr(Defaults, "shift", 3),
    )


@scenario
def a_special_method_that_is_added(wrap):
    class Stack:
        pass

    stack = Stack()
    return across(wrap(lambda x: x if stack else -x), lambda: setattr(Stack, "__len__", lambda self: 0))


@scenario
def a_module_that_is_replaced(wrap):
    def f(x):
        try:
            import arrayx_test_plugin
        except ImportError:
            return x
        return x * arrayx_test_plugin.scale

    def install(scale):
        sys.modules["arrayx_test_plugin"] = module = types.ModuleType("arrayx_test_plugin")
        module.scale = scale

    try:
        return across(wrap(f), lambda: install(2), lambda: install(3))
    finally:
        del sys.modules["arrayx_test_plugin"]


@scenario
def a_cache_that_is_filled_after_a_store(wrap):
    @functools.cache
    def scale():
        return state["scale"]

    def f(x, given):
        state["scale"] = given
        return x * scale()

    f, state, seen = wrap(f), {}, []
    for i in range(9):
        if i % 4 == 0:
            scale.cache_clear()
        seen.append(f(X, i + 0.5))
    return seen


@scenario
def a_pattern_that_is_not_yet_cached(wrap):
    re.purge()
    return thrice(wrap(lambda x, name: x * 2 if re.match(r"layer\d+", name) else x), "layer1")


@scenario
def identities_of_values(wrap):
    def f(x, rate, name):
        return x * 0 if rate is np.nan else x * rate, rate is default, rate in (None, np.nan), name is first

    f, default, first = wrap(f), 1e-3, "".join("ab")
    rates = [0.5, 1.5, 2.5, np.nan, float("nan"), default, default + 0, 3.5]
    return [f(X, rate, name) for rate, name in itertools.product(rates, (first, "".join("ab")))]


@scenario
def a_value_that_is_passed_through(wrap):
    f = wrap(lambda shape: shape)
    return [f(shape) is shape for shape in (tuple(range(2)), tuple(range(2)))]


@scenario
def the_address_of_an_object(wrap):
    class Plain:
        pass

    f, things = wrap(lambda thing: (f"{thing}", str([thing]))), [Plain(), Plain()]
    return [f(thing) == (str(thing), str([thing])) for thing in things]


@scenario
def generators_with_one_seed(wrap):
    first, second = xp.random.default_rng(1), xp.random.default_rng(1)
    f = wrap(lambda x: [rng.normal(size=2) for rng in (first, second, xp.random.default_rng(1))])
    return across(f, second.random)


@scenario
def a_new_view_of_numpys(wrap):
    f = wrap(lambda: np.arange(4).reshape(2, 2).T)
    f()[0] = 9
    return f()


@pytest.mark.parametrize("run", SCENARIOS)
def test_it_compiles_whole_and_does_the_same(run):
    assert_compiles(run)


def test_a_list_that_is_read_after_a_change_needs_no_trace_for_each_call():
    def make():
        def f(x):
            counts[0] += 1
            counts[-1] *= 0.5
            log.append(x * counts[0] * counts[1])
            return log[-1] / len(log)

        counts, log = [0, 1.0], []
        return f

    f, compiled = make(), xp.compile(make(), fullgraph=True)
    assert [plain(compiled(X)) for _ in range(40)] == [plain(f(X)) for _ in range(40)]
    assert traces(compiled) <= 3
