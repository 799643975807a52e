"""The module that holds a graph's weights. A trace observes this file's code, and takes the graph's on trust."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx._base.errors import error, suggestion
from arrayx.nn import Module, Parameter
from arrayx.onnx._calling import Declared, Program

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array
    from arrayx.onnx._graphs import Graph


class Model(Module):
    """An ONNX graph, from `load`. Its weights are parameters and buffers under their own names."""

    def __init__(
        self,
        graph: Graph,
        inputs: Sequence[Declared],
        parameters: dict[str, Array],
        buffers: dict[str, Array],
        matrices: dict[str, bool],
    ) -> None:
        super().__init__()
        self.input_names, self.output_names = tuple(each.name for each in inputs), graph.outputs
        self._program, self._places = Program(graph, inputs), list[tuple[str, ...]]()
        self._matrices: dict[str, bool] = {}
        for name, x in (parameters | buffers).items():
            owner, path = self._new_place(name)
            if name in parameters:
                owner.register_parameter(path[-1], Parameter(x))
            else:
                owner.register_buffer(path[-1], x)
            self._places.append(path)
            if name in matrices:
                self._matrices[".".join(path)] = matrices[name]

    def _quantizable_weights(self) -> dict[str, bool]:
        return self._matrices

    def _new_place(self, name: str) -> tuple[Module, tuple[str, ...]]:
        """Each dot in a name leads to a submodule. A part that is empty or taken gets an underscore."""
        owner: Module = self
        path, parts = list[str](), name.split(".", 32)
        for place, given in enumerate(parts, 1):
            part = given.replace(".", "_") or "_"
            while hasattr(owner, part) and (place == len(parts) or part not in owner._modules):
                part += "_"
            path.append(part)
            if place < len(parts):
                if not hasattr(owner, part):
                    owner.add_module(part, Module())
                owner = getattr(owner, part)
        return owner, tuple(path)

    def _in_order(self, args: tuple[Any, ...], named: dict[str, Any]) -> list[Any]:
        names = self.input_names
        for name in named:
            if name not in names[len(args) :]:
                problem = "is given twice." if name in names else f"is unknown.{suggestion(name, names)}"
                raise error(TypeError, f"the input {name!r} {problem} The inputs are {', '.join(names)}")
        if len(args) + len(named) != len(names):
            raise error(
                TypeError, f"the model takes {len(names)} inputs, {', '.join(names)}, not {len(args) + len(named)}"
            )
        return [*args, *[named[name] for name in names[len(args) :]]]

    def forward(self, /, *args: Any, **named: Any) -> Any:
        weights = []
        for path in self._places:
            member: Any = self
            for part in path:
                member = getattr(member, part)
            weights.append(member)
        return self._program.run(self._in_order(args, named), weights)

    def extra_repr(self) -> str:
        return f"({', '.join(self.input_names)}) -> ({', '.join(self.output_names)})"

    def _child_reprs(self) -> list[str]:
        return []
