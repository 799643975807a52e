"""`export`, whose work in `_writing/` loads on first use."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from arrayx._base.errors import error
from arrayx._base.loading import loaded
from arrayx._transforms.arguments import require_callable
from arrayx.nn import Module

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from typing import IO


def export(
    f: Callable[..., Any],
    args: Any,
    file: str | os.PathLike[str] | IO[bytes],
    *,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    dynamic_axes: Mapping[str, Mapping[int, str] | Sequence[int]] | None = None,
) -> None:
    """Write a function or a module as an ONNX model, given a tuple of example arguments, or just one.

    The arrays among the arguments and the results are its inputs and outputs. A module is written as in `eval()`.
    `dynamic_axes` names the axes of inputs whose lengths may differ from the example's.

    >>> import pathlib, tempfile
    >>> path = pathlib.Path(tempfile.mkdtemp(), "total.onnx")
    >>> arrayx.onnx.export(lambda x: arrayx.sum(x * x), arrayx.ones(2), path, dynamic_axes={"x": {0: "n"}})
    >>> arrayx.onnx.load(path)(arrayx.ones(5))
    Array(5.)
    """
    require_callable(f)
    if not (isinstance(file, str | os.PathLike) or hasattr(file, "write")):
        raise error(TypeError, f"expected a path or an open binary file, not {type(file).__name__}")
    modes = [(module, module.training) for module in f.modules()] if isinstance(f, Module) else []
    try:
        if isinstance(f, Module):
            f.eval()
        given = args if type(args) is tuple else (args,)
        loaded("exporting").export(f, given, file, input_names, output_names, dynamic_axes or {})
    finally:
        for module, was_training in modes:
            module.training = was_training
