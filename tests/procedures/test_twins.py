"""A function that is rewritten to offer its loops does all that it did, and is found wherever it is called from."""

import functools
import importlib.util
import linecache
import sys
import traceback
import warnings

import pytest
from scenarios import assert_compiles, plain, traces

import arrayx as xp
from arrayx import cond, nn, scan

X = xp.linspace(-1.0, 2.0, 40)
COUNT = 0


def total(x, scale=1.0, *, shift=0.0):
    s = x[0] * 0
    for i in range(len(x)):
        if x[i] > 0:
            s = s + x[i] * x[i] * scale + shift
    return s


class Base:
    def total(self, x):
        return total(x)


class Summer(Base):
    __scale = 3.0

    def total(self, x):
        __sum = super().total(x)
        for item in x:
            if item < 0:
                __sum = __sum + item * self.__scale
        return __sum

    __call__ = total

    @classmethod
    def of_class(cls, x):
        return total(x, cls.__scale)


class Layer(nn.Module):
    def forward(self, x):
        return total(x)


def decorated(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs) + 1

    return wrapper


def nested(x):
    count = 0

    def bump(step):
        nonlocal count
        count += step if x[0] is not None else 0
        return x[step] if x[step] > 0 else -x[step]

    return bump(1) + bump(30) + count


CALLERS = {
    "function": total,
    "keywords": lambda x: total(x, shift=2.0),
    "spread": lambda x: total(*[x, 2.0], **{"shift": 1.0}),  # noqa: PIE804
    "method": Summer().total,
    "method within": lambda x: Summer().total(x),
    "class method": lambda x: Summer.of_class(x),
    "instance": Summer(),
    "partial": functools.partial(total, scale=2.0),
    "module": nn.Sequential(nn.Tanh(), Layer()),
    "decorator": decorated(total),
    "nested": nested,
    "lambda": lambda x: x[0] if x[5] > 0 else x[1],
    "comprehension": lambda x: xp.stack([total(x * k) for k in (1, -1)]),
    "compiled": lambda x, inner=xp.compile(total): inner(x * 2),  # noqa: B008
    "grad": xp.grad(total),
    "jvp": lambda x: xp.jvp(total, (x,), (x,))[1],
    "vjp": lambda x: xp.vjp(total, x)[1](x[0])[0],
    "checkpoint": xp.grad(xp.checkpoint(total)),
    "no_grad": xp.no_grad()(total),
    "scan": lambda x: scan(lambda c, row: (c + total(row), None), x[0], xp.stack([x, -x]))[0],
    "cond": lambda x: cond(x[0] > 0, total, xp.sum, x),
}


@pytest.mark.parametrize("name", CALLERS)
def test_branches_compile_however_their_function_is_reached(name):
    f = CALLERS[name]
    compiled = xp.compile(f, fullgraph=True)
    for x in (X * 1, -X):
        assert xp.allclose(compiled(x), f(x))
    assert traces(compiled) == 1, compiled.explain()


def test_a_branch_under_vmap_goes_each_members_way():
    found = xp.compile(xp.vmap(total), fullgraph=True)(xp.stack([X, -X]))
    assert xp.allclose(found, xp.stack([total(X), total(-X)]))


def test_each_expression_runs_once_and_in_order():
    def scenario(wrap):
        log = []

        def say(thing):
            log.append(thing)
            return thing

        def f(x, n):
            for i in range(say(1), say(n)):
                if say(i) == 2 and not say(0):
                    continue
                if say(i) > 3 or say([]):
                    break
            else:
                say("else")
            while say(n) > 0 and say(-1) < say(n) < say(9):
                n -= 2
            else:
                say("ended")
            return x * min(say(3), say(2)) + (say(0) or say(4)) + (say(5) if (m := say(n)) else say(6)) + m

        return [wrap(f)(X, n) for n in (3, 6)], log

    assert_compiles(scenario)


def test_nothing_of_the_rewriting_shows():
    def f(x):
        global COUNT
        for i in range(2):
            COUNT += i

        def inner():
            return 1 if x else 0

        del i
        return inner, sorted(locals()), sys._getframe().f_code.co_qualname

    with pytest.warns(UserWarning, match="runs eagerly"):
        found = [compiled(X) for compiled in [xp.compile(f)] * 2]
    inner, *rest = f(X)
    assert all(each[0].__code__ is inner.__code__ and list(each[1:]) == rest for each in found)
    assert vars(f) == {}


def test_a_traceback_has_the_users_lines_and_columns():
    def f(x, n):
        for i in range(n):
            if i == 2:
                x = x + Summer.of_class(x[: 1 // (i - 2)])
        return x

    def place(function):
        with pytest.raises(ZeroDivisionError) as caught:
            function(X, 3)
        last = traceback.extract_tb(caught.tb)[-1]
        return last.filename, last.name, last.lineno, last.colno, last.end_colno

    assert place(xp.compile(f)) == place(f)


def test_guards_see_a_callee_change():
    def helper(x, scale=2.0):
        return x * scale if x[0] > 0 else x

    compiled = xp.compile(lambda x: helper(x), fullgraph=True)
    assert plain(compiled(-X)) == plain(-X * 2)
    helper.__defaults__ = (3.0,)
    assert plain(compiled(-X)) == plain(-X * 3)
    helper.__code__ = (lambda x, scale: x + scale if x[0] > 0 else x).__code__
    assert plain(compiled(-X)) == plain(-X + 3)


def test_source_that_is_missing_or_was_edited_is_not_used(tmp_path):
    text = "def f(x):\n    return x * 2 if x[0] > 0 else x\n"
    (path := tmp_path / "edited.py").write_text(text)
    spec = importlib.util.spec_from_file_location("edited", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    path.write_text(text.replace("2", "3"))
    linecache.checkcache()
    exec(text, names := {})
    for f in (module.f, names["f"]):
        with pytest.warns(UserWarning, match="needs the value"):
            assert plain(xp.compile(f)(-X)) == plain(-X * 2)


def test_reading_source_repeats_no_warning():
    def f(x):
        return x if x[0] > 0 else -x

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        for _ in range(2):
            warnings.warn("once", stacklevel=1)
            xp.compile(f)(X)
    assert len(caught) == 1
