"""The text of `explain()`."""

from __future__ import annotations

import textwrap
from collections import Counter
from typing import TYPE_CHECKING

from arrayx._base.errors import shown
from arrayx._compiler.control_lowering import Perform
from arrayx._compiler.control_steps import Control, Region
from arrayx._dispatch.stand_ins import ABSENT
from arrayx._table.codes import By, Check

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from arrayx._compiler.fusion import Group
    from arrayx._compiler.steps import Step
    from arrayx._compiler.variants import Variant, Variants

_MOST_TRACES, _MOST_LISTED, _LONGEST_ROUTINE = 3, 40, 400


def _listed(title: str, items: list[str], indent: str = "  ") -> Iterator[str]:
    if len(items) > _MOST_LISTED:
        items = [*items[:_MOST_LISTED], f"and {len(items) - _MOST_LISTED} more"]
    if items:
        yield textwrap.fill(f"{title}: {', '.join(items)}", 100, initial_indent=indent, subsequent_indent=indent + "  ")


def _counted(names: list[str]) -> list[str]:
    return [name if count == 1 else f"{name} ({count} times)" for name, count in Counter(names).items()]


def _loop(group: Group) -> str:
    return f"[{' '.join(step.name for step in reversed(group.steps))}] over {group.lengths}"


def _titles(step: Control) -> list[str]:
    if step.name == "branch":
        return [f"Branch {place + 1} of {len(step.bodies)}" for place in range(len(step.bodies))]
    return [f"A loop of {step.length} turns" if step.name == "scan" else "A loop while a condition holds"]


def _routine(region: Region) -> str:
    def names(steps: Sequence[Step]) -> str:
        return " ".join([nested(step) if type(step) is Control else step.name for step in steps])

    def nested(step: Control) -> str:
        title = f"{step.length} turns of " if step.name == "scan" else f"{step.name} "
        return title + " or ".join(f"[{names(body.steps)}]" for body in step.bodies)

    text = textwrap.shorten(names(region.steps), _LONGEST_ROUTINE, placeholder=" ...")
    return f"[{text}]" + (f" for each of {region.batch}" if region.batch else "")


def _procedure(step: Perform) -> str:
    code, count = step.code, step.code.parallel_loops
    pool = f", with {count} loop{'s' * (count > 1)} for the pool" * bool(count)
    return f"[{code.name}{pool}{', calling ' * bool(code.calls)}{' '.join(_counted(code.calls))}]"


def _work(groups: list[Group], indent: str) -> Iterator[str]:
    yield from _listed("Fused", _counted([_loop(group) for group in groups if len(group.steps) > 1]), indent)
    alone = [group.steps[0] for group in groups if len(group.steps) == 1]
    names = [step.name for step in alone if step.kind not in ("commit", "control", "region", "procedure")]
    yield from _listed("Not fused", _counted(names), indent)
    yield from _listed("In registers", _counted([_routine(step) for step in alone if type(step) is Region]), indent)
    yield from _listed(
        "As machine code", _counted([_procedure(step) for step in alone if type(step) is Perform]), indent
    )
    for step in [step for step in alone if type(step) is Control][:_MOST_LISTED]:
        for title, body in zip(_titles(step), step.bodies, strict=True):
            yield f"{indent}{title}:"
            yield from _work(body.groups, indent + "  ")


def _guards(variant: Variant) -> Iterator[str]:
    inputs, values, objects = dict[str, None](), dict[str, None](), dict[str, None]()
    first = len(variant.names) - len(variant.steps)
    for place, (how, _, _, check, expected) in enumerate(variant.steps, first):
        name = variant.names[place]
        if name.endswith(("__", "arguments")) or expected is ABSENT or check == Check.ANY:
            continue
        if place in variant.layouts or (check == Check.TYPE and expected is not tuple):
            inputs[name] = None
        elif check == Check.EQUALS:
            values[name if how == By.CALL else f"{name} = {shown(expected)}"] = None
        else:
            objects[name] = None
    yield from _listed("Read afresh in each call", list(inputs))
    yield from _listed("Guarded values", list(values))
    yield from _listed("Guarded objects", [name for name in objects if name not in inputs])


def _trace(variant: Variant) -> Iterator[str]:
    if variant.replay is None:
        yield f"  Runs eagerly, as it {variant.need}"
    else:
        yield from _work(variant.replay.program.groups, "  ")
        if (stages := variant.replay.stages) is not None:
            yield from _listed("Run for each call's lengths", _counted(stages.rows))
            if stages.fused_lengths:
                yield f"  Fused whole for lengths that recur: {stages.fused_lengths}"
        yield from _listed("Changes", variant.replay.effects)
    yield from _guards(variant)


def explanation(name: str, variants: Variants) -> str:
    count = len(variants.kept)
    lines = [f"{name} has {count or 'no'} trace{'s' * (count != 1)}.", *variants.log]
    for place, variant in enumerate(variants.kept[:_MOST_TRACES]):
        lines += ["An earlier trace:" if place else "The latest trace to be used:", *_trace(variant)]
    return "\n".join(lines)
