"""The steps that hold other steps: loops and branches. A body reads the values around it as they are."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx._compiler.fusion import fuse
from arrayx._compiler.steps import Ref, Step, Value

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Mapping, Sequence

    from arrayx._compiler.fusion import Group
    from arrayx._compiler.machine.routines import Routine
    from arrayx._loops.target import Target


class Passed(NamedTuple):
    """A value from outside, whose memory a body may take, and its name within."""

    outer: Value
    inner: Value


class Sliced(NamedTuple):
    whole: Ref
    item: Value


class Body:
    """Its `results` are the next carried values and then the items of the stacks, or the results of a branch."""

    __slots__ = ("groups", "passed", "results", "steps")

    def __init__(self, passed: list[Passed], steps: list[Step], results: list[Value]) -> None:
        self.passed, self.steps, self.results = passed, steps, results
        self.groups: list[Group] = []


class Opaque(Step):
    """A step that is no row, and fuses with nothing."""

    __slots__ = ("fails",)

    def __init__(self, kind: str, name: str, args: Sequence[Ref], *, fails: bool) -> None:
        super().__init__(kind, name, args)
        self.fails = fails

    @property
    def can_fail(self) -> bool:
        return self.fails

    def refs(self) -> Sequence[Ref]:
        return self.args


class Control(Opaque):
    """A "scan", a "repeat" or a "branch", by its name. Its results match those of each body one for one."""

    __slots__ = ("bodies", "index", "length", "reverse", "sliced")

    def __init__(self, name: str) -> None:
        super().__init__("control", name, (), fails=False)
        self.bodies: list[Body] = []
        self.sliced: list[Sliced] = []
        self.index: Ref | None = None  # of a branch
        self.length, self.reverse = 0, False

    def own_values(self, body: Body) -> set[Value]:
        inputs = [*[each.inner for each in body.passed], *[each.item for each in self.sliced]]
        return {*inputs, *[value for step in body.steps for value in step.results]}

    def list_reads(self) -> None:
        """Set `args`, in which a value that is passed appears once more if it is also read in another way."""
        passed = [each.outer for each in self.bodies[0].passed]
        others: dict[Value, None] = {}
        for body in self.bodies:
            own, read = self.own_values(body), [value for step in body.steps for value in reads(step)]
            others.update((value, None) for value in (*read, *body.results) if value not in own)
        given = [*[each.whole for each in self.sliced], *filter(None, [self.index])]
        self.args = self.row_args = [*[value.whole for value in (*passed, *others)], *given]
        self.fails = any(step.can_fail for body in self.bodies for step in body.steps)


class Region(Opaque):
    """Steps on small arrays that one routine does, for a `batch` in `chunks` that `cost` so many instructions.

    It takes the address of each of `pointers`, and writes in place to the values that are `passed`.
    """

    __slots__ = ("batch", "chunks", "cost", "passed", "pointers", "routine", "steps")

    def __init__(self, steps: list[Step], batch: int, routine: Routine, chunks: int, cost: int, *, fails: bool) -> None:
        super().__init__("region", "region", (), fails=fails)
        self.steps, self.batch, self.routine, self.chunks, self.cost = steps, batch, routine, chunks, cost
        self.passed: list[Passed] = []
        self.pointers: list[Value] = []


def reads(step: Step) -> list[Value]:
    values = [ref.value for ref in step.refs()]
    return values if step.base is None else [*values, step.base]


def all_within(steps: Iterable[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        for body in step.bodies if type(step) is Control else ():
            yield from all_within(body.steps)


def rename(step: Step, names: Mapping[Value, Value]) -> None:
    """Make a step read other values in place of some."""

    def renamed(arg: Any) -> Any:
        if type(arg) is Ref:
            return arg._replace(value=names[arg.value]) if arg.value in names else arg
        return list(map(renamed, arg)) if type(arg) is list else arg

    has_own_args, step.args = step.row_args is not step.args, list(map(renamed, step.args))
    step.row_args = list(map(renamed, step.row_args)) if has_own_args else step.args
    step.base, step.view = step.base and names.get(step.base, step.base), renamed(step.view)
    if type(step) is Control:
        step.index, step.sliced = renamed(step.index), [Sliced(renamed(x), item) for x, item in step.sliced]
        for body in step.bodies:
            body.passed = [Passed(names.get(outer, outer), inner) for outer, inner in body.passed]
            body.results = [names.get(value, value) for value in body.results]
            for each in body.steps:
                rename(each, names)


def _sources(step: Control) -> Iterator[tuple[Value, list[Value]]]:
    """Yield what each value that a control step defines is computed from."""
    for place, result in enumerate(step.results):
        yield result, [body.results[place] for body in step.bodies]
    for body in step.bodies:
        for place, (outer, inner) in enumerate(body.passed):
            if step.name == "branch":
                yield inner, [outer]
            else:  # all of a carried value is kept, or none
                yield inner, [outer, step.results[place]]
                yield step.results[place], [inner]
    for whole, item in step.sliced:
        yield item, [whole.value]


def _live(steps: Sequence[Step], wanted: Iterable[Value]) -> set[Step | Value]:
    sources: dict[Step | Value, list[Value]] = {}
    pending: list[Step | Value] = [*wanted]
    for step in all_within(steps):
        if type(step) is Control:
            for value, origins in _sources(step):
                sources.setdefault(value, []).extend(origins)
            sources[step] = [step.index.value] if step.index else step.results[: step.name == "repeat"]
        else:
            sources[step] = reads(step)
        if step.can_fail:
            pending.append(step)
    live: set[Step | Value] = set()
    while pending:
        if (each := pending.pop()) not in live:
            live.add(each)
            pending += sources.get(each, ())
            if type(each) is Value and each.step is not None:
                pending.append(each.step)
    return live


def _can_move_out(step: Step, loop: Control) -> bool:
    """A fill or a broadcast costs no more than its copy would, and a turn that never comes must not fail or hang."""
    is_fill = step.name == "empty" or any(value.same for value in step.results)
    is_risky = step.can_fail or any(each.name == "repeat" for each in all_within([step]))
    return not is_fill and not (is_risky and loop.length == 0)


def _hoisted(loop: Control) -> list[Step]:
    """Take the steps that are the same in each turn out of a loop."""
    (body,), outside, inside = loop.bodies, list[Step](), list[Step]()
    varying = loop.own_values(body)
    for step in body.steps:
        if varying.isdisjoint(reads(step)) and _can_move_out(step, loop):
            varying.difference_update(step.results)
            outside.append(step)
        else:
            inside.append(step)
    body.steps = inside
    return outside


def _pass_less(branch: Control) -> None:
    """Let a branch read from outside what no body returns or writes to."""
    taken = {y for body in branch.bodies for y in body.results}
    for step in all_within(step for body in branch.bodies for step in body.steps):
        taken.update(
            [each.outer for each in step.bodies[0].passed] if type(step) is Control else filter(None, [step.base])
        )
    needed = {i for body in branch.bodies for i, each in enumerate(body.passed) if each.inner in taken}
    for body in branch.bodies:
        names = {inner: outer for i, (outer, inner) in enumerate(body.passed) if i not in needed}
        body.passed = [each for each in body.passed if each.inner not in names]
        for step in body.steps if names else ():
            rename(step, names)


def _swept(steps: Sequence[Step], live: set[Step | Value]) -> list[Step]:
    kept = list[Step]()
    for step in steps:
        if step not in live:
            continue
        if type(step) is Control:
            needed = {i for body in step.bodies for i, each in enumerate(body.passed) if each.inner in live}
            for body in step.bodies:
                body.passed = [each for i, each in enumerate(body.passed) if i in needed]
                body.results = [y for y, result in zip(body.results, step.results, strict=True) if result in live]
                body.steps = _swept(body.steps, live)
            step.results = [value for value in step.results if value in live]
            step.sliced = [each for each in step.sliced if each.item in live]
            if step.name == "branch":
                _pass_less(step)
            else:
                kept += _hoisted(step)
            step.list_reads()
        kept.append(step)
    return kept


def simplified(steps: Sequence[Step], wanted: Iterable[Value]) -> list[Step]:
    """Return the steps without dead work, dead carried values and dead stacks, and with invariant work before loops."""
    return _swept(steps, _live(steps, wanted))


def list_uses(step: Control) -> None:
    """List the uses of the values within a control step. One from outside knows only of that step."""
    for body in step.bodies:
        own = step.own_values(body)
        for place, value in enumerate(body.results):  # what a turn is given is stacked before it starts
            is_stacked_first = step.name == "scan" and place >= len(body.passed) and value.step is step
            value.is_kept |= value in own and not is_stacked_first
        for user in reversed(body.steps):
            if type(user) is Control:
                list_uses(user)
            bases = [user.base.whole._replace(offset=-1)] if user.base else []  # which no step can fuse into
            for ref in (*user.refs(), *bases):
                if ref.value in own:
                    ref.value.uses.append((user, ref))
    step.list_reads()


def fuse_within(steps: Iterable[Step], target: Target) -> None:
    for step in all_within(steps):
        for body in step.bodies if type(step) is Control else ():
            body.groups = fuse(body.steps, target)
