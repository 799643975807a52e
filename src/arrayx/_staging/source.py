"""A function's syntax tree. Its source counts only if compiling that gives the very code that the function has."""

from __future__ import annotations
import __future__

import ast
import dis
import linecache
import warnings
from contextlib import contextmanager
from functools import lru_cache
from types import CodeType
from typing import TYPE_CHECKING, Any

from arrayx._base.identity_cache import cached_by_identity
from arrayx._staging.scopes import Scope

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from types import FunctionType

Tree = ast.FunctionDef | ast.Lambda

_FUTURE = __future__.annotations.compiler_flag
_LOAD_ATTR, _LOAD_METHOD = dis.opmap["LOAD_ATTR"], dis.opmap.get("LOAD_METHOD", 256)
_PLACE: dict[str, Any] = {"lineno": 1, "col_offset": 0}


@contextmanager
def _unwarned() -> Iterator[None]:
    """Python has said what it had to of this source. `catch_warnings` would make it repeat all earlier warnings."""
    filters: Any = warnings.filters
    filters[:0] = added = [("ignore", None, kind, None, 0) for kind in (SyntaxWarning, DeprecationWarning)]
    try:
        yield
    finally:
        filters[:] = [each for each in filters if each is not added[0] and each is not added[1]]


def codes_in(code: CodeType) -> Iterator[CodeType]:
    """Yield it, and all that is nested in it."""
    yield code
    for inner in code.co_consts:
        if type(inner) is CodeType:
            yield from codes_in(inner)


def _scopes(code: CodeType) -> list[tuple[str, bool]]:
    """Return the names of the scopes around it from the innermost, each with whether it is a class."""
    parts = code.co_qualname.split(".")
    pairs = zip(parts, parts[1:], strict=False)  # noqa: RUF007
    return [(name, after != "<locals>" and name[0] != "<") for name, after in pairs if name != "<locals>"][::-1]


def compiled_like(code: CodeType, tree: Tree, imported: Iterable[str] = ()) -> CodeType:
    """Compile a tree in scopes like those around some code, so that it has the same free variables. Nothing is run."""
    statement: Any = ast.Expr(tree, **_PLACE) if isinstance(tree, ast.Lambda) else tree
    scopes, free = _scopes(code), list(code.co_freevars)
    for name, is_class in scopes:
        statement, body = ast.parse("class _: 0" if is_class else "def _(): 0").body[0], [statement]
        statement.name, statement.body = name, body
        if not is_class:
            statement.args.args, free = [ast.arg(each, **_PLACE) for each in free], []
    imports = [ast.Import([ast.alias(name, **_PLACE)], **_PLACE) for name in imported]
    with _unwarned():
        found = compile(ast.Module([*imports, statement], []), code.co_filename, "exec", code.co_flags & _FUTURE, True)
    return [each for each in codes_in(found) if each.co_qualname == code.co_qualname][-1]


def _method_ends(code: CodeType) -> Iterator[tuple[int | None, int | None]]:
    raw = code.co_code
    for op, arg, (_, line, _, column) in zip(raw[::2], raw[1::2], code.co_positions(), strict=False):
        if op == _LOAD_METHOD or (op == _LOAD_ATTR and arg & 1 and _LOAD_METHOD > 255):
            yield line, column


def _imported(code: CodeType, nodes: list[ast.AST]) -> set[str]:
    """Return names that its module may import. Python compiles a call of an attribute of those in another way."""
    ends = {end for each in codes_in(code) for end in _method_ends(each)}
    owners: dict[bool, set[str]] = {False: set(), True: set()}
    for node in nodes:
        if type(node) is ast.Attribute and type(node.value) is ast.Name:
            owners[(node.end_lineno, node.end_col_offset) in ends].add(node.value.id)
    return owners[False] - owners[True]


def _parsed(text: str) -> list[ast.stmt]:
    try:
        with _unwarned():
            return ast.parse(text).body
    except (SyntaxError, ValueError):
        return []


@lru_cache(4)
def _whole_file(text: str) -> list[ast.AST]:
    return [node for each in _parsed(text) for node in ast.walk(each) if isinstance(node, Tree)]


def _own_lines(code: CodeType, lines: list[str]) -> list[ast.stmt]:
    """Parse a definition alone, where it stands, as its file may be long."""
    first = code.co_firstlineno - 1
    indent = len(lines[first]) - len(lines[first].lstrip())
    end = max([line or 0 for _, _, line in code.co_lines()], default=first + 1)
    while end < len(lines) and lines[end][: indent + 1].strip()[:1] in ("", "#", ")", "]", "}"):
        end += 1
    text = "".join(lines[first:end])
    if not indent:
        return _parsed("\n" * first + text)[:1]
    return [each for block in _parsed("\n" * (first - 1) + "if 1:\n" + text)[:1] for each in getattr(block, "body", ())]


def _candidates(code: CodeType, lines: list[str]) -> Iterator[Tree]:
    first = code.co_firstlineno

    def fitting(nodes: Iterable[Any]) -> Iterator[Tree]:
        for node in nodes:
            line = [*getattr(node, "decorator_list", ()), node][0].lineno
            if isinstance(node, Tree) and (getattr(node, "name", "<lambda>"), line) == (code.co_name, first):
                yield node

    own = [] if code.co_name == "<lambda>" else _own_lines(code, lines)
    yield from fitting(own or _whole_file("".join(lines)))


def _is_mangled(node: ast.AST) -> bool:
    name = getattr(node, "id", None) or getattr(node, "attr", None) or getattr(node, "arg", None) or ""
    return name[:2] == "__" and name[-2:] != "__"


def _mangle(nodes: list[ast.AST], owner: str) -> None:
    """Give private names the spelling that they have in the code."""
    for node in nodes:
        if _is_mangled(node) and type(node) is not ast.keyword:
            field = {ast.Name: "id", ast.Attribute: "attr"}.get(type(node), "arg")
            setattr(node, field, f"_{owner}{getattr(node, field)}")


@cached_by_identity
def _tree_of(code: CodeType) -> Tree | None:
    lines = linecache.getlines(code.co_filename)
    for tree in _candidates(code, lines) if 0 < code.co_firstlineno <= len(lines) else ():
        nodes = list(ast.walk(tree))
        if owner := next((name.lstrip("_") for name, is_class in _scopes(code) if is_class), ""):
            _mangle(nodes, owner)
        try:
            if compiled_like(code, tree, _imported(code, nodes)) == code:
                return tree
        except (SyntaxError, ValueError, IndexError, RecursionError):
            continue
    return None


def tree_of(function: FunctionType) -> Tree | None:
    """Return the tree of a function, with its file's line numbers and with private names as its code spells them.

    All functions with the same code get the same tree, which must not be changed.
    """
    if code_file := function.__code__.co_filename:
        linecache.lazycache(code_file, function.__globals__)
    return _tree_of(function.__code__)


@cached_by_identity
def _kept_with(code: Any) -> list[Scope]:
    return []


def scope_of(function: Any) -> Scope | None:
    code = function.__code__
    if not (kept := _kept_with(code)) and (tree := tree_of(function)) is not None:
        kept.append(Scope(tree, code.co_freevars, code.co_cellvars))
    return kept[0] if kept else None
