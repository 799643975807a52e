"""The ledger of a trace's symbolic numbers: how each is computed, and what the trace assumes of them.

A symbol is a polynomial in *atoms*, so that `(i + 4) - i` is 4 and equal lengths compare equal with no check. An atom
is a node whose value is a number: an input, a length that is read from an array, or any other function of such nodes.
"""

from __future__ import annotations

import math
import operator
from collections import Counter
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.sizes import Size, Symbol, is_symbol, with_examples
from arrayx._graph import nodes
from arrayx._graph.nodes import Node

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from arrayx._base.sizes import Terms

FROM_VALUES = "needs a length that depends on the values of an array"
FROM_ELEMENTS = "needs the value of an array"

_MOST_TERMS = 16
_COMPARISONS = (operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge)


@dataclass(slots=True)
class _Atom:
    node: Node
    value: Any
    guard: Callable[[], None] | None  # has a guard want this value, which is cheaper than a check
    is_pinned: bool = False


def _listed(*items: Any) -> list[Any]:
    return list(items)


def _terms_of(number: Any) -> Terms:
    return number.terms if is_symbol(number) else (((), number),)


def _collected(terms: Iterable[tuple[tuple[int, ...], int]]) -> Terms:
    sums = Counter[tuple[int, ...]]()
    for atoms, factor in terms:
        sums[atoms] += factor
    return tuple(sorted(term for term in sums.items() if term[1]))


def _quotient(dividend: Terms, divisor: Terms) -> Terms | None:
    """Return None unless the divisor is one term that divides each of the others."""
    if len(divisor) != 1 or not divisor[0][1]:
        return None
    lost, by = Counter(divisor[0][0]), divisor[0][1]
    if any(factor % by or lost - Counter(atoms) for atoms, factor in dividend):
        return None
    return _collected((tuple(sorted((Counter(atoms) - lost).elements())), factor // by) for atoms, factor in dividend)


def _polynomial(function: Callable[..., Any], left: Terms, right: Terms) -> Terms | None:
    if function is operator.add:
        return _collected((*left, *right))
    if function is operator.sub:
        return _collected((*left, *[(atoms, -factor) for atoms, factor in right]))
    if function is operator.mul:
        return _collected((tuple(sorted(a + b)), m * n) for a, m in left for b, n in right)
    if function in (operator.floordiv, operator.mod) and not any(atoms for atoms, _ in right):  # so it is never 0
        quotient = _quotient(left, right)
        return () if quotient is not None and function is operator.mod else quotient
    return None


def key_of_argument(arg: Any) -> Any:
    """Return what is equal for arguments that are the same in every call."""
    kind = type(arg)
    if kind is tuple or kind is list or kind is slice:
        return kind, *map(key_of_argument, (arg.start, arg.stop, arg.step) if kind is slice else arg)
    return arg.terms if is_symbol(arg) else arg if kind is Node else (kind, repr(arg))


class Symbols:
    def __init__(self, is_blind: Callable[[], bool], refuse: Callable[[str], None]) -> None:
        """While `is_blind()`, reading a symbol pins nothing. `refuse` is told of a pin that depends on values."""
        self._is_blind, self._refuse = is_blind, refuse
        self.values: dict[Node, Any] = {}  # of the nodes that are not arrays, in the order in which they were made
        self.inputs: dict[Node, int] = {}  # each with its place among the guards' values
        self.checks: dict[Node, Any] = {}  # each with what it must give
        self.results: dict[Node, int] = {}
        self.from_values: set[Node] = set()  # the nodes whose shapes or numbers depend on the values of arrays
        self.taken: dict[Node, bool] = {}  # those of them that come from elements alone, with whether a pin may guess
        self.guesses = 0  # how many more comparisons of those may be checks
        self.truth: Node | None = None  # the latest of them, if its check is new
        self.is_closed = False
        self.has_late_pins = False  # which a call finds out only after some of its work
        self.pins_early = False  # so each such pin pins the inputs too
        self._atoms: list[_Atom] = []
        self._nodes: dict[Any, Node] = {}
        self._symbols: dict[Node, Symbol] = {}

    def close(self) -> None:
        """The symbols that outlive the trace act as plain numbers."""
        vars(self).clear()
        self.is_closed = True

    # Nodes

    def node(self, function: Callable[..., Any], args: tuple[Any, ...], value: Any) -> Node:
        """Return the node of a pure call, which has given `value`."""
        args = self.as_nodes(args)
        if (node := self._nodes.get(key := (function, key_of_argument(args)))) is None:
            node = self._nodes[key] = Node(function, args, {}, None, None)
            self.values[node] = value
            if sources := self.from_values.intersection(node.operands):
                self.from_values.add(node)
                if sources <= self.taken.keys():
                    self.taken[node] = all(map(self.taken.__getitem__, sources))
        return node

    def element(self, x: Node, value: Any, may_guess: bool) -> Node:
        """Return the node of the number in an array."""
        self.from_values.add(node := self.node(ops.item, (x,), value))
        self.taken[node] = may_guess
        return node

    def as_nodes(self, arg: Any) -> Any:
        """Return an argument with nodes in place of its symbols, and of the slices and lists that hold any."""
        kind = type(arg)
        if kind is tuple:
            return tuple(map(self.as_nodes, arg))
        if kind is slice or kind is list:
            parts = self.as_nodes((arg.start, arg.stop, arg.step) if kind is slice else tuple(arg))
            maker = slice if kind is slice else _listed
            is_plain = not Node(maker, parts, {}, None, None).operands
            return maker(*parts) if is_plain else self.node(maker, parts, with_examples(arg))
        if not is_symbol(arg) or not is_symbol(arg := self.simplest(arg)):
            return arg
        if type(arg) is Symbol:
            return self._atoms[arg.terms[0][0][0]].node
        products = [
            self._folded(operator.mul, [*[self._atoms[i].node for i in atoms], *[factor] * (factor != 1 or not atoms)])
            for atoms, factor in arg.terms
        ]
        return self._folded(operator.add, products)

    def _folded(self, function: Callable[[Any, Any], Any], operands: list[Any]) -> Any:
        def step(*pair: Any) -> Node:
            return self.node(function, pair, function(*nodes.with_values(pair, self.values)))

        return reduce(step, operands)

    def require(self, function: Callable[..., Any], args: tuple[Any, ...], value: Any) -> Any:
        """Check in each call that a function gives `value` again."""
        self.checks[self.node(function, args, value)] = value
        return value

    def place_of_result(self, node: Node) -> int:
        """Have the program return a number. These come last, in reverse."""
        return self.results.setdefault(node, -1 - len(self.results))

    # Symbols

    def atom(self, node: Node, guard: Callable[[], None] | None = None) -> Any:
        if node not in self._symbols:
            value, terms = self.values[node], (((len(self._atoms),), 1),)
            self._atoms.append(_Atom(node, value, guard))
            self._symbols[node] = (Size if type(value) is int else Symbol)(self, terms, value)
        return self.simplest(self._symbols[node])

    def given(self, place: int, value: Any, guard: Callable[[], None]) -> Any:
        """Return the symbol for one of the guards' values."""
        self.inputs[node := self.node(nodes.argument, (place,), value)] = place
        return self.atom(node, guard)

    def items(self, node: Node) -> tuple[Any, ...]:
        """Return the symbols for a tuple of numbers."""
        return tuple(self.atom(self.node(operator.getitem, (node, i), n)) for i, n in enumerate(self.values[node]))

    def _made(self, terms: Terms, value: int) -> Any:
        return Size(self, terms, value) if any(atoms for atoms, _ in terms) else value

    def simplest(self, number: Any) -> Any:
        """Return a number without its pinned atoms, and so perhaps a plain one."""
        if not is_symbol(number):
            return number
        if number.ledger is not self or self.is_closed:
            return number.pinned()
        known = {i: self._atoms[i].value for atoms, _ in number.terms for i in atoms if self._atoms[i].is_pinned}
        if not known or type(number) is Symbol:
            return number.value if known else number
        terms = _collected(
            (tuple(i for i in atoms if i not in known), factor * math.prod(known.get(i, 1) for i in atoms))
            for atoms, factor in number.terms
        )
        return self._made(terms, number.value)

    def quotient(self, dividend: Any, divisor: Any) -> Any:
        """Return an exact quotient of lengths that are not 0, or None."""
        terms = _quotient(_terms_of(dividend), _terms_of(divisor))
        value = with_examples(divisor)
        return None if terms is None or not value else self._made(terms, with_examples(dividend) // value)

    def compute(self, function: Callable[..., Any], *operands: Any) -> Any:
        """Return the result of a pure call. A number is a symbol, and a truth is checked."""
        try:
            value = function(*with_examples(operands))
        except Exception:
            self.pin_all_in(operands)
            raise
        if self.is_closed:
            return value
        operands = tuple(map(self.simplest, operands))
        if len(operands) == 2 and all(type(x) in (int, Size) for x in operands):
            is_comparison = function in _COMPARISONS
            terms = _polynomial(operator.sub if is_comparison else function, *map(_terms_of, operands))
            if terms is not None and not any(atoms for atoms, _ in terms):
                return value
            if terms is not None and not is_comparison and len(terms) <= _MOST_TERMS:
                return self._made(terms, value)
        if not (node := self.node(function, operands, value)).operands:
            return value
        if type(value) is bool:
            self.guess(node)
        elif type(value) is int or type(value) is float:
            self.require(type, (node,), type(value))  # it may raise in a later call, even if nothing uses it
            return self.atom(node)
        elif function is divmod:
            self.require(type, (node,), tuple)
            return self.items(node)
        else:
            self.pin_all_in(operands)
        return value

    def guess(self, truth: Node) -> None:
        """Have the trace hold only for the outcome that it has."""
        if truth in self.taken and truth not in self.checks:
            self.guesses, self.truth = self.guesses - 1, truth
        self.checks[truth] = self.values[truth]
        if truth in self.taken and self.guesses < 0:
            self._refuse(FROM_ELEMENTS)

    def take_back(self, truth: Node) -> None:
        """Drop the check of a comparison, as the program is to branch on it."""
        del self.checks[truth]
        self.guesses, self.truth = self.guesses + 1, None

    # Pins

    def sources_of(self, number: Symbol) -> set[Node]:
        """Return its atoms that depend on the values of arrays."""
        return self.from_values.intersection([self._atoms[i].node for atoms, _ in number.terms for i in atoms])

    def obstacle_to_pin(self, number: Symbol) -> str | None:
        """Return what a function does that needs this very number, if no trace can give that."""
        sources = [node for node in self.sources_of(number) if not self.taken.get(node)]
        return None if not sources else FROM_ELEMENTS if self.taken.keys() >= {*sources} else FROM_VALUES

    def pinned(self, number: Symbol) -> Any:
        if not (self.is_closed or self._is_blind()):
            self.pin(number)
        return number.value

    def pin(self, number: Symbol) -> None:
        if obstacle := self.obstacle_to_pin(number):
            self._refuse(obstacle)
            return
        for i in {i for atoms, _ in number.terms for i in atoms}:
            self._pin_atom(self._atoms[i])

    def _pin_atom(self, atom: _Atom) -> None:
        if not atom.is_pinned:
            atom.is_pinned = True
            if atom.guard is None:
                self.checks[atom.node], self.has_late_pins = atom.value, True
                self.pin_inputs(None if self.pins_early else ())
            else:
                atom.guard()

    def pin_all_in(self, arg: Any) -> None:
        if type(arg) in (tuple, list, slice):
            for part in (arg.start, arg.stop, arg.step) if type(arg) is slice else arg:
                self.pin_all_in(part)
        elif is_symbol(arg) and not self.is_closed:
            self.pin(arg)

    @property
    def has_free_input(self) -> bool:
        return any(atom.guard and not atom.is_pinned for atom in self._atoms)

    def pin_inputs(self, among: Iterable[Node] | None = None) -> None:
        wanted = None if among is None else set(among)
        for atom in self._atoms:
            if atom.guard and (wanted is None or atom.node in wanted):
                self._pin_atom(atom)

    def fix(self) -> None:
        """Pin the inputs. All else follows from those and from the layouts of arrays, which the caller has guarded."""
        self.pin_inputs()
        for atom in self._atoms:
            atom.is_pinned = True
        self.checks.clear()
