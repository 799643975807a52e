"""Calls of every public function, method and wrapper: a valid call with some arguments replaced, or a random one."""

import contextlib
import inspect
import operator

import numpy as np
from records import RECORDS, Draw, map_arrays

import arrayx as xp
from arrayx import _pickling

from . import odd_values

ORDINARY = (TypeError, ValueError, IndexError, ArithmeticError, MemoryError, RuntimeError, BufferError)
ALSO_ORDINARY = {
    "from_dlpack": AttributeError,  # as the standard asks
    **dict.fromkeys(("Array.ctypes", "Array.data", "Array.shape="), AttributeError),  # which `hasattr` must survive
    "Array.dump": OSError,
    "Array.tofile": OSError,
    "load": OSError,
    "save": OSError,
    "testing.assert_close": AssertionError,
}
# These visit every leaf of nested containers, however many, and may recurse as deep as Python allows.
WALKING = (
    "np.",
    "save",
    "testing.",
    "autograd.",
    "grad",
    "value_and",
    "jac",
    "hessian",
    "hvp",
    "jvp",
    "vjp",
    "vmap",
    "checkpoint",
    "custom_",
)
DRAWS = 12  # of valid arguments for each record


def _methods():
    for name in dir(xp.Array):
        member = getattr(xp.Array, name)
        if name.startswith("_") and not (name.endswith("__") and inspect.isfunction(member)):
            continue
        if name in ("__array_ufunc__", "__array_function__", "__new__"):  # NumPy calls these, for the `np.` targets
            continue
        yield f"Array.{name}", member if callable(member) else operator.attrgetter(name)
        if getattr(member, "fset", None):
            yield f"Array.{name}=", member.fset


def _targets():
    for path in ("", "linalg", "fft", "special", "random", "testing", "autograd", "lib.stride_tricks", "ops"):
        module = operator.attrgetter(path)(xp) if path else xp
        for name in module.__all__:
            if callable(function := getattr(module, name)):
                yield f"{path}.{name}".lstrip("."), function
    yield from _methods()
    info = xp.__array_namespace_info__()
    yield from ((f"info.{name}", getattr(info, name)) for name in dir(info) if not name.startswith("_"))
    yield from ((f"np.{name}", getattr(np, name)) for name in ("add", "negative", "sum", "reshape"))
    yield "restore_v1", _pickling.restore_v1


def _record_for(name):
    return RECORDS.get(name) or RECORDS.get(name.removeprefix("ops.")) or RECORDS.get(name.replace("ops.", "linalg."))


def _valid_calls(name):
    record = _record_for(name)
    return [record.draw(Draw(name, seed)) for seed in range(DRAWS)] if record else []


def _parameters(function):
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:
        return [inspect.Parameter("x", inspect.Parameter.POSITIONAL_ONLY)]


TARGETS = [(name, function, _parameters(function), _valid_calls(name)) for name, function in _targets()]


@contextlib.contextmanager
def _settings_restored():
    saved = [
        (xp.set_num_threads, xp.get_num_threads()),
        (xp.set_default_dtype, xp.get_default_dtype()),
        (xp.set_default_device, xp.get_default_device()),
        (xp.set_cache_limit, xp.memory_stats()["cache_limit_bytes"]),
        (xp.set_grad_enabled, True),
        (lambda options: xp.set_printoptions(**options), xp.get_printoptions()),
    ]
    try:
        yield
    finally:
        for restore, value in saved:
            restore(value)


class Odd(str):
    """The text of an odd value."""

    def __repr__(self):
        return str(self)


class Case:
    def __init__(self, draw):
        self.name, self.function, parameters, valid = draw.choice(TARGETS)
        self.writes = getattr(_record_for(self.name), "writes", False)
        if valid and draw.random() < 0.8:
            call = draw.choice(valid)
            self.args, self.kwargs, changes = list(call.args), dict(call.kwargs), draw.choice((0, 1, 1, 1, 2))
        else:
            needed = [p for p in parameters if p.default is p.empty and p.kind != p.VAR_KEYWORD]
            self.args = [
                self._plausible(p, p is needed[0] and self.name.startswith("Array."), draw)
                for p in needed
                if p.kind != p.KEYWORD_ONLY
                for _ in range(draw.randint(1, 3) if p.kind == p.VAR_POSITIONAL else 1)
            ]
            self.kwargs = {p.name: Odd(odd_values.choose(draw)) for p in needed if p.kind == p.KEYWORD_ONLY}
            changes = draw.choice((0, 1, 2))
        for _ in range(changes if parameters else 0):
            place, value = draw.randrange(len(parameters)), Odd(odd_values.choose(draw))
            if place < len(self.args) and not (place == 0 and self.name.startswith("Array.")):
                self.args[place] = value
            elif place >= len(self.args) and parameters[place].kind != parameters[place].POSITIONAL_ONLY:
                self.kwargs[parameters[place].name] = value
        self.level = draw.choice((None,) * 8 + ("tape", "vmap"))
        self.later = [odd_values.choose(draw) for _ in range(draw.randint(1, 2))]
        texts = " ".join(value for value in (*self.args, *self.kwargs.values(), *self.later) if isinstance(value, str))
        self.is_for_numpy = self.name.startswith("np.") or self.name == "Array.__array__"
        self.is_huge = "2**" in texts or "nested(" in texts
        self.walks_trees = self.name.startswith(WALKING)
        self.is_endless = any(
            each in texts for each in (*odd_values.ENDLESS, *["nested(50", "range(2**"] * self.walks_trees)
        )

    @staticmethod
    def _plausible(parameter, is_method, draw):
        if parameter.name in ("f", "fun", "func", "function") and draw.random() < 0.8:
            return draw.choice((xp.sin, xp.sum, xp.add, lambda x: x, lambda x: (xp.sum(x), x)))
        if is_method:
            return Odd(draw.choice([text for text in odd_values.ARRAYS if not text.startswith("np.")]))
        is_array = parameter.annotation in ("Array", "Any", parameter.empty) and draw.random() < 0.7
        return Odd(draw.choice(odd_values.ARRAYS) if is_array else odd_values.choose(draw))

    def __repr__(self):
        shown = map_arrays(lambda x: Odd(f"<{x.dtype} {x.shape}>"), (self.args, self.kwargs))
        return f"{self.name}{shown}, level {self.level}, and for a function that it returns, {self.later}"

    def allows(self, raised):
        if isinstance(raised, RecursionError):
            return self.walks_trees
        return isinstance(raised, (*ORDINARY, ALSO_ORDINARY.get(self.name, ())))

    def _made(self, value, arrays):
        def convert(given):
            x = xp.asarray(given, copy=self.writes or None)
            arrays.append(x.requires_grad_() * 1 if self.level == "tape" and x.dtype.kind in "fc" else x)
            return arrays[-1]

        return odd_values.make(value) if isinstance(value, Odd) else map_arrays(convert, value)

    def _call(self, wrap=lambda x: x):
        odd_values.Deleting.victims = arrays = []
        args = [wrap(self._made(value, arrays)) for value in self.args]
        result = self.function(*args, **{name: self._made(value, arrays) for name, value in self.kwargs.items()})
        if inspect.isfunction(result) or isinstance(result, xp.custom_jvp | xp.custom_vjp):
            result = result(*map(odd_values.make, self.later))
        for x in result[:5] if isinstance(result, tuple) else [result]:
            if isinstance(x, xp.Array) and x.size < 100_000:
                total = xp.sum(xp.real(x))  # which reads each element, for the sanitizer
                if total.requires_grad:
                    total.backward()
        return ()

    def run(self):
        if self.is_for_numpy and self.is_huge:
            return  # it may fall to NumPy's own loops, which heed no signal
        with _settings_restored() if "set_" in self.name else contextlib.nullcontext():
            try:
                if self.level == "vmap":
                    xp.vmap(
                        lambda truth: self._call(lambda x: xp.where(truth, x, x) if isinstance(x, xp.Array) else x)
                    )(xp.ones(2, dtype=xp.bool))
                else:
                    self._call()
            finally:
                odd_values.Deleting.victims = ()
