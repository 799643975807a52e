"""Runs the examples in NumPy's docstrings on `arrayx.numpy`, and compares each value with NumPy's own.

A function passes if every numeric example that NumPy runs gives an equal value, shape and dtype. The functions are
those that `jax.numpy` has too, as an outside choice of which matter.
"""

import ast
import builtins
import contextlib
import doctest
import importlib
import io
import re
import sys
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import jax.numpy
import numpy

import arrayx.numpy

MOST_FAILURES = 10
# Examples that are random, draw, use files or settings, show unset memory, or have data that is out of scope.
SKIPPED = re.compile(
    r"random|plt\.|matplotlib|datetime|timedelta|np\.ma\b|np\.matrix|np\.(char|strings|rec)\b|\bobject\b|scipy|timeit"
    r"|open\(|File|StringIO|longdouble|np\.(save|load|info|test|show_|set|print|memmap|get)|\bempty(_like)?\("
    r"|np\.ndarray\("
)
OF_TEXT = re.compile(r"['\"][<>|]?[SUO]\d*['\"]|\[\(?['\"]")


def frozen(value: Any) -> Any:
    """Return a copy of the numbers in a value, or None."""
    if isinstance(value, tuple | list):
        return list(map(frozen, value))
    is_numeric = isinstance(value, int | float | complex) or (
        hasattr(value, "__array__") and not isinstance(value, type)
    )
    return numpy.array(value) if is_numeric else None


def results(examples: Sequence[str], module: Any) -> Iterator[Any]:
    def importer(name: str, *rest: Any) -> Any:
        if name.split(".")[0] != "numpy":
            return __import__(name, *rest)
        return importlib.import_module(name.replace("numpy", module.__name__, 1)) if rest[2] else module

    scope = {"np": module, "__builtins__": {**vars(builtins), "__import__": importer}}
    for text in examples:
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                is_value = [type(node) for node in ast.parse(text).body] == [ast.Expr]
                result = frozen((eval if is_value else exec)(text.strip(), scope))
        except Exception as error:
            result = error
        yield result


def is_numeric(value: Any) -> bool:
    if isinstance(value, list):
        return all(map(is_numeric, value))
    return value is None or (isinstance(value, numpy.ndarray) and value.dtype.kind in "biufc")


def agree(got: Any, want: Any) -> bool:
    if isinstance(want, list):
        return isinstance(got, list) and len(got) == len(want) and all(map(agree, got, want))
    if want is None:
        return not isinstance(got, Exception)
    is_alike = isinstance(got, numpy.ndarray) and (got.shape, got.dtype) == (want.shape, want.dtype)
    return is_alike and numpy.allclose(got, want, equal_nan=True)


def functions() -> Iterator[tuple[str, Any]]:
    seen = set()
    for path in ("", "linalg", "fft"):
        space, chosen = (getattr(module, path) if path else module for module in (numpy, jax.numpy))
        for name in sorted(name for name in space.__all__ if name[0] != "_" and hasattr(chosen, name)):
            function = getattr(space, name)
            is_skipped = not callable(function) or isinstance(function, type) or SKIPPED.search(f"np.{name}(")
            if not is_skipped and id(function) not in seen:
                seen.add(id(function))
                yield f"{path}.{name}".lstrip("."), function


def first_failure(function: Any) -> str | None:
    """Return the first example that fails, or "" if none does; or None if none has a value."""
    found = doctest.DocTestParser().get_examples(function.__doc__ or "")
    examples = [each.source for each in found if not SKIPPED.search(each.source)]
    rows = zip(examples, list(results(examples, numpy)), results(examples, arrayx.numpy), strict=True)
    counted = [row for row in rows if is_numeric(row[1]) and not re.match(r"(import|from) ", row[0])]
    if all(want is None for _, want, _ in counted):
        return None
    return next((text.strip() for text, want, got in counted if not OF_TEXT.search(text) and not agree(got, want)), "")


def main() -> int:
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        outcomes = {name: text for name, function in functions() if (text := first_failure(function)) is not None}
    failures = {name: text for name, text in outcomes.items() if text}
    for name, text in failures.items():
        print(f"{name}: {text.splitlines()[0]}")
    print(f"{len(outcomes) - len(failures)} of {len(outcomes)} docstrings pass")
    return len(failures) > MOST_FAILURES


if __name__ == "__main__":
    sys.exit(main())
