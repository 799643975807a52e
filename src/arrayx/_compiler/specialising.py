"""Fully fused programs for the lengths that recur, which are made from a trace's graph with no new trace."""

from __future__ import annotations

import math
import operator
from bisect import bisect_left
from collections import Counter
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.sizes import is_symbol
from arrayx._compiler.programs import Program, Unreplayable
from arrayx._compiler.scheduling import in_order, is_row
from arrayx._dispatch.layouts import structure
from arrayx._ffi import hollow, layout_of
from arrayx._graph import nodes
from arrayx._graph.nodes import Node, with_values
from arrayx._graph.shapes import form_of_row, is_laid_out_alike
from arrayx._table import ROWS
from arrayx.backend import CORE
from arrayx.devices import META

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array
    from arrayx._compiler.scheduling import Varied

    Special = tuple[Program, tuple[Any, ...]]  # with the numbers that the call returns

# Rough costs in nanoseconds: planning one node, and what fusing saves for one call of a row and for one element.
_PLANNING, _CALL, _ELEMENT = 400_000.0, 150.0, 0.5
# So many lengths are fused after so many calls, however little that saves. The others must earn it.
_GRANTED, _CALLS_FOR_GRANT = 4, 16
_GROWTHS = [2 ** (k / 8) for k in range(-160, 320)]
_MOST_PROGRAMS, _MOST_COUNTED = 64, 1024


def _can_fuse(node: Node) -> bool:
    return is_row(node.op) and bool(ROWS[node.name].formula or ROWS[node.name].reduction or node.name == "cast")


def _planned(node: Node, args: tuple[Any, ...]) -> Any:
    """Return the form of a node, given those of its operands."""
    if node.op is nodes.written:
        args[3](nodes.viewed(args[0], args[2]), *args[4:])
        return args[0]
    if node.op is nodes.draw:
        return CORE.empty(args[0], node.dtype, META)
    if node.op is operator.getitem:
        return args[0][args[1]]
    return form_of_row(node, args)


class Specialiser:
    def __init__(self, name: str, varied: Varied) -> None:
        self._name, self._varied, self._order = name, varied, in_order(varied)
        self._loose = [place for place, node in enumerate(varied.inputs) if node in varied.varying]
        lengths = [(place, varied.varying[varied.inputs[place]]) for place in self._loose]
        # One axis stands for all that had its length.
        axes = {n.value: (place, axis) for place, own in lengths for axis, n in enumerate(own) if is_symbol(n)}
        self._axes = list(axes.values())
        self._fusing = [node for node in self._order if node in varied.moving and _can_fuse(node)]
        self._work = sum(node not in varied.values and not nodes.is_view(node) for node in self._order)
        forms = {node: node._form for node in (*varied.inputs, *self._fusing)}
        traced = [forms[node] for node in varied.inputs], [varied.values[node] for node in varied.numbers]
        self._measure(self._lengths_in(*traced), forms)
        self._counts: dict[Any, int] = {}
        self.programs: dict[Any, Special] = {}

    @staticmethod
    def suits(varied: Varied) -> bool:
        """Return whether there is something to fuse, and all the shapes follow from the inputs'."""
        others = (nodes.written, nodes.draw, operator.getitem)
        if any(node.op is ops.item for node in varied.values):
            return False
        if not all(node.op in others or (is_row(node.op) and not ROWS[node.name].needs) for node in varied.moving):
            return False
        return sum(map(_can_fuse, varied.moving)) > 1 and not any(node.name == "transfer" for node in varied.moving)

    def _lengths_in(self, arrays: Sequence[Array], numbers: Sequence[Any]) -> tuple[Any, ...]:
        return *[arrays[place].shape[axis] for place, axis in self._axes], *numbers

    def _measure(self, lengths: tuple[Any, ...], forms: dict[Node, Any]) -> None:
        """Note what fusing saves for these lengths, and up to which others one call could not pay for it."""
        elements = Counter[int]()  # that would stay in the cache, by how many of their axes vary
        for node in self._fusing[:-1]:
            elements[sum(map(is_symbol, self._varied.varying.get(node, ())))] += max(forms[node].size, 1)

        def saving(growth: float) -> float:
            return _CALL * len(self._fusing) + _ELEMENT * sum(n * growth ** min(k, 8) for k, n in elements.items())

        self._cost, self._saving = _PLANNING * (self._work + 2), saving(1)
        growth = _GROWTHS[bisect_left(_GROWTHS, self._cost, 1, len(_GROWTHS), key=saving) - 1]
        self._limits = [(min(abs(n), 1 << 40) + 1) * growth if type(n) is int else math.inf for n in lengths]

    def find(self, arrays: Sequence[Array], numbers: Sequence[Any]) -> Special | None:
        """Return the program for these inputs, if they have earned one. No mode may be active."""
        counts, lengths = self._counts, self._lengths_in(arrays, numbers)
        count = counts[lengths] = counts.get(lengths, 0) + 1
        if len(counts) > _MOST_COUNTED:
            self._counts = dict.fromkeys([key[0] for key in self.programs], _CALLS_FOR_GRANT)
        if count < _CALLS_FOR_GRANT and not any(map(operator.gt, lengths, self._limits)):
            return None
        key = lengths, *[layout_of(arrays[place]) for place in self._loose], *map(repr, numbers)
        if (found := self.programs.get(key)) is not None:
            return found
        if count & (count - 1) and self._saving < self._cost:  # it looks again after twice the calls
            return None
        try:
            if (forms := self._forms_for(arrays, numbers)) is None:
                return None
            self._measure(lengths, forms)
            is_granted = count >= _CALLS_FOR_GRANT and len(self.programs) < _GRANTED
            if not (is_granted or self._saving * (count if len(self.programs) < _MOST_PROGRAMS else 1) >= self._cost):
                return None
            found = self._program_for(forms)
        except (ArithmeticError, IndexError, TypeError, ValueError, Unreplayable):  # which the stages meet too
            return None
        counts[lengths] = max(count, _CALLS_FOR_GRANT)
        self.programs = dict([*self.programs.items(), (key, found)][-_MOST_PROGRAMS:])
        return found

    def _forms_for(self, arrays: Sequence[Array], numbers: Sequence[Any]) -> dict[Node, Any] | None:
        """Run the graph on `meta`. Return None if a check fails."""
        varied = self._varied
        forms = dict[Node, Any](zip([*varied.inputs, *varied.numbers], [*map(hollow, arrays), *numbers], strict=True))
        for node in self._order:
            if node in varied.values:
                value = forms[node] = node.op(*with_values(node.args, forms))
                is_alike = type(value) is type(varied.values[node])
                if not is_alike or (node in varied.checks and value != varied.checks[node]):
                    return None
            elif node in varied.moving or nodes.is_view(node) or node.op is nodes.written:
                forms[node] = _planned(node, with_values(node.args, forms))
                if node not in varied.varying and not is_laid_out_alike(forms[node], node._form):
                    return None
            else:
                forms[node] = node._form
        return forms

    def _program_for(self, forms: dict[Node, Any]) -> Special:
        varied = self._varied
        graph = [node for node in varied.graph if node.op is nodes.reserve]
        copies = {node: forms[node] for node in varied.values if node in forms} | {node: node for node in graph}
        copies |= {node: Node(nodes.argument, (0,), {}, forms[node], node.device) for node in varied.inputs}
        for node in self._order:
            if node not in copies:
                args, form = with_values(node.args, copies), forms[node]
                if node.op is nodes.written:
                    args = args[0], structure(form.shape, form._strides)[:2], *args[2:]
                graph.append(copies.setdefault(node, Node(node.op, args, node.kwargs, form, node.device)))
        made = [copies[node] for node in varied.results if node not in varied.values]
        inputs, writes = [copies[node] for node in varied.inputs], with_values(tuple(varied.writes), copies)
        return Program(self._name, graph, inputs, made, writes), tuple(forms[n] for n in varied.results[len(made) :])
