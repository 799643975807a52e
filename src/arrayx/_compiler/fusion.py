"""Which steps share a kernel.

A group runs where its last step stood. Going backwards, a step joins the earliest group that uses it, if that reads it
element for element, or one element for each row. Its other users run later, and find it stored.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx._compiler.lowering import LONGEST_ROW, Shape, Step, lengths

if TYPE_CHECKING:
    from collections.abc import Sequence

_MOST_STEPS = 1024  # which bounds a kernel's registers


class Group:
    """Steps over one grid of `lengths`. If it `has_rows`, a tile holds whole rows, and some steps run once for each."""

    __slots__ = ("has_rows", "lengths", "position", "steps")

    def __init__(self, last: Step, position: int) -> None:
        self.steps, self.position = [last], position  # from the last to the first, until the groups are final
        self.lengths, self.has_rows = lengths(last.domain), last.kind == "fold"

    @property
    def order(self) -> Shape:
        """The strides by which the last step meets memory."""
        last = self.steps[0]
        ref = last.view or (last.results[0].whole if last.kind == "map" else last.args[0])
        return tuple(map(abs, ref.steps_over(last.domain)))

    def _can_have_rows(self) -> bool:
        order = self.order
        return self.has_rows or (self.lengths[-1] <= LONGEST_ROW and not any(0 < step < order[-1] for step in order))

    def take(self, step: Step) -> bool:
        (value,) = step.results
        own, steps, by_row = lengths(value.form.shape), value.whole.steps_over(value.form.shape), set()
        for user, ref in value.uses:
            if user.group is not self:
                continue
            domain, met = lengths(user.domain), ref.steps_over(user.domain)
            if ref.offset or ref.dtype is not value.form.dtype:
                return False
            if (domain, met) == (own, steps):
                by_row.add(user.by_row)
            elif not user.by_row and domain and (domain[:-1], met) == (own, (*steps, 0)) and self._can_have_rows():
                by_row.add(True)
            else:
                return False
        if len(by_row) > 1:
            return False
        if step.kind == "fold" and by_row == {False}:  # all that the group does so far is then done for each row
            if self.has_rows or self.steps[0].kind != "map":
                return False
            for each in self.steps:
                each.by_row = True
            self.lengths = lengths(step.domain)
        elif step.kind == "fold" and lengths(step.domain) != self.lengths:
            return False
        step.by_row = step.kind == "map" and by_row == {True}
        self.has_rows |= step.kind == "fold" or step.by_row
        self.steps.append(step)
        return True


def fuse(steps: Sequence[Step]) -> list[Group]:
    """Return the groups in the order in which they run. A step that cannot fuse is a group of its own."""
    groups: list[Group] = []
    for position, step in reversed(list(enumerate(steps))):
        users = [user.group for value in step.results for user, _ in value.uses]
        group = min(users, key=lambda group: group.position, default=None)
        is_open = group and group.steps[0].kind not in ("call", "mutate", "guard") and len(group.steps) < _MOST_STEPS
        if not (group and is_open and step.kind in ("map", "fold") and group.take(step)):
            groups.append(group := Group(step, position))
        step.group = group
    return groups[::-1]
