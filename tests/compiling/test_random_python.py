"""Random functions read and change Python's state, which also changes between their calls."""

import collections
import math
import random
import warnings

import pytest
from effort import examples, seeds
from scenarios import plain, traces

import arrayx as xp

SETUP = """
class Holder:
    shared = 1.5

    @property
    def doubled(self):
        return self.attribute * 2

class Slotted:
    __slots__ = ("slot",)

def helper(value, options={{"scale": 2}}):
    return value * options["scale"] + name

holder, slotted, name = Holder(), Slotted(), 2.0
holder.attribute, slotted.slot = xp.ones(2), 3
table = {{"a": 0.5, "b": xp.full(2, 2.0), "inner": {{"c": 1}}}}
items, log, window = [1.0, xp.zeros(2), 2], [], collections.deque([1.0], maxlen=2)
alias, buffer, flag = table, xp.zeros(2), True

def make(cell):
    def f(x, number, given):
        global name, flag
        nonlocal cell
        t = x
{body}
    def change(place, value):
        global name, flag, alias, buffer, holder
        nonlocal cell
        if place < 0:
            return cell
{changes}
    return f, change
"""
PLACES = (
    *("name", "cell", "holder.attribute", "holder.shared", "Holder.shared", "slotted.slot", "table['a']"),
    *("alias['a']", "table['b']", "table['inner']['c']", "items[0]", "items[-1]", "helper.__defaults__[0]['scale']"),
)
READS = (
    *PLACES,
    *("x", "t", "t", "number", "0.5", "3", "buffer", "holder.doubled", "helper(number)", "given['value']"),
    *("table.get('extra', 2)", "getattr(holder, 'extra', 1)", "len(items)", "len(log) % 3", "sum(items)", "window[0]"),
    *("sum(v for k, v in table.items() if k != 'inner')", "math.cos(number)", "min(number, 1)", "(alias is table)"),
)
CONDITIONS = "flag", "number > 1", "'extra' in table", "hasattr(holder, 'extra')", "log", "isinstance(name, float)"
STATEMENTS = (
    *["{place} = {value}"] * 4,
    *["t = {value}"] * 3,
    *("{place} += {read}", "buffer[...] = {value}", "buffer[1:] -= number", "given['value'] = {value}"),
    *("log.append({value})", "window.append({value})", "table.update(extra={value})", "table.pop('extra', None)"),
    *("setattr(holder, 'extra', {value})", "vars(holder).pop('extra', None)", "items.reverse()", "flag = not flag"),
    *("items[1:] = [{read}, {value}]", "table.setdefault('extra', {value})", "log.append([t, dict(k={read})])"),
    *("log.clear()", "t = t * (1 / (number - 2))", "t = t[xp.asarray([0, 0]) + xp.astype(x, int)]"),
)
EAGER = "t = t * float(xp.sum(t))", "next(counter)"
CHANGES = (
    *[f"{place} = value" for place in PLACES],
    *("flag = not flag", "alias = dict(table)", "alias = table", "buffer = buffer + 1", "items.append(value)"),
    *("table['extra'] = value", "log.clear()", "holder = Holder(); holder.attribute = value"),
)


def expression(rng, depth=2):
    if depth == 0 or rng.random() < 0.3:
        return rng.choice(READS)
    a, b = expression(rng, depth - 1), expression(rng, depth - 1)
    forms = f"({a} + {b})", f"({a} - {b})", f"({a} * {b} / 4)", f"xp.tanh(t * {a})", f"xp.maximum(t, {a})"
    return rng.choice([*forms, f"({a} if {rng.choice(CONDITIONS)} else {b})"])


def block(rng, statements, count, depth):
    lines = []
    for _ in range(count):
        if depth and rng.random() < 0.25:
            head = rng.choice([f"if {rng.choice(CONDITIONS)}:", "for _ in range(2):", "try:"])
            lines += [head, *[f"    {line}" for line in block(rng, statements, 2, depth - 1)]]
            lines += ["except (ZeroDivisionError, IndexError):", "    log.append('caught')"] * (head == "try:")
        else:
            parts = {"place": rng.choice(PLACES), "value": expression(rng), "read": rng.choice(READS)}
            lines.append(rng.choice(statements).format(**parts))
    return lines


def source_for(seed):
    rng = random.Random(seed)
    body = block(rng, STATEMENTS + EAGER * (seed % 4 == 0), rng.randint(1, 7), 2)
    body.append(f"return {expression(rng)}, t, given")
    changes = [f"if place == {place}: {change}" for place, change in enumerate(CHANGES)]
    body, changes = ("\n".join(" " * 8 + line for line in lines) for lines in (body, changes))
    return SETUP.format(body=body, changes=changes)


def history(seed, wrap):
    """Return all that each call gives and leaves, and the function that was called."""
    rng, scope = random.Random(seed), {"xp": xp, "math": math, "collections": collections, "counter": iter(range(999))}
    exec(source_for(seed), scope)
    f, change = scope["make"](0.25)
    f, seen, number = wrap(f), [], 0.5
    for _ in range(12):
        if rng.random() < 0.5:
            value = rng.choice([rng.uniform(-2, 2), rng.randint(-2, 4), xp.asarray([rng.random(), 1.0]), 0.5])
            change(rng.randrange(len(CHANGES)), value)
        number = rng.choice([number, number, rng.uniform(0, 3), 2.0, 1])
        try:
            result = f(xp.asarray([rng.choice([0.5, 1.5, 1.0, 2.5]), 0.25]), number, {"value": rng.choice([1, 0.1])})
        except (ArithmeticError, IndexError, TypeError, ValueError) as error:
            result = error
        names = "name", "flag", "table", "alias", "items", "log", "window", "buffer"
        objects = vars(scope["holder"]), scope["Holder"].shared, scope["slotted"].slot, scope["helper"].__defaults__
        seen.append(plain([result, change(-1, None), *objects, *map(scope.get, names), next(scope["counter"])]))
    return seen, f


@pytest.mark.parametrize("seed", seeds(examples(200)))
def test_a_random_function_does_the_same_when_compiled(seed):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        got, compiled = history(seed, xp.compile)
    for call, (seen, expected) in enumerate(zip(got, history(seed, lambda f: f)[0], strict=True)):
        assert seen == expected, (call, source_for(seed))
    causes = ("needs the value", "counter", "goes on after an error", "another array shares")
    assert all(any(cause in str(each.message) for cause in causes) for each in caught), caught[0].message
    assert traces(compiled) or caught or all("Error" in seen[1][0] for seen in got)
