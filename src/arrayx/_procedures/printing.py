"""A procedure as text."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx._procedures.statements import Value

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from arrayx._procedures.statements import Block


def text_of(block: Block) -> str:
    names: dict[Value, str] = {}

    def shown(arg: Any) -> str:
        if type(arg) is Value:
            return names.setdefault(arg, f"v{len(names)}")
        return f"({', '.join(map(shown, arg))})" if type(arg) in (tuple, list) else str(arg)

    def declared(values: Sequence[Value]) -> str:
        return ", ".join(f"{shown(value)}: {value!r}" for value in values)

    def lines(block: Block, indent: str) -> Iterator[str]:
        yield f"{indent}block({declared(block.params)}):"
        for each in block.statements:
            results = f"{declared(each.results)} = " * bool(each.results)
            yield f"{indent}  {results}{'cut ' * each.is_cut}{f'{each.kind} {each.name}'.strip()}{shown(each.args)}"
            for inner in each.blocks:
                yield from lines(inner, indent + "    ")
        yield f"{indent}  yield {shown(block.yields)}"

    return "\n".join(lines(block, ""))
