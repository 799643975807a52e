"""The op table's C expressions as trees. The accelerators' parser is an extra, and takes too long to import."""

from __future__ import annotations

import re
from functools import cache
from typing import Any

# A tree is a token, or a tuple of an operator or a function's name, and its operands.
Tree = Any

_TOKEN = re.compile(r"[\w.]+|[<>=!]=|&&|\|\||<<|>>|\S")
_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %")  # from the loosest
_BINDINGS = {sign: level for level, signs in enumerate(_LEVELS) for sign in signs.split()}


@cache
def parsed(expression: str) -> Tree | None:
    """Return None if it has more than operators, conditions and calls, such as a cast."""
    tokens = ["", *reversed(_TOKEN.findall(expression))]

    def take(wanted: str) -> None:
        if tokens.pop() != wanted:
            raise SyntaxError(expression)

    def condition() -> Tree:
        tree = binary(0)
        if tokens[-1] != "?":
            return tree
        take("?")
        chosen = condition()
        take(":")
        return "?", tree, chosen, condition()

    def binary(loosest: int) -> Tree:
        tree = unary()
        while _BINDINGS.get(tokens[-1], -1) >= loosest:
            sign = tokens.pop()
            tree = sign, tree, binary(_BINDINGS[sign] + 1)
        return tree

    def unary() -> Tree:
        token = tokens.pop()
        if token in ("-", "!", "~"):
            return f"{token}x", unary()
        if token != "(" and tokens[-1] != "(":
            return token
        operands: list[Tree] = []
        while not operands or tokens[-1] == ",":
            if operands or token != "(":
                tokens.pop()
            operands.append(condition())
        take(")")
        return operands[0] if token == "(" else (token, *operands)

    try:
        tree = condition()
        take("")
    except (IndexError, SyntaxError):
        return None
    return tree
