"""The roles of parameters and results: their types in a wrapper and at a backend.

`native/python/preamble.h` converts each to the C type that the entry point declares.
"""

from .table import Param

# role: (what a wrapper accepts, what a backend receives)
_PARAMETERS = {
    "array": ("Array", "Handle"),
    "operand": ("Array | complex", "Handle | complex"),
    "arrays": ("Sequence[Array]", "tuple[Array, ...]"),
    "ints": ("int | Sequence[int]", "int | Sequence[int]"),
    "int": ("int", "int"),
    "int | None": ("int | None", "int | None"),
    "bool": ("bool", "bool"),
    "float": ("float", "float"),
    "str": ("str", "str"),
    "op": ("str", "str"),
    "scalar": ("complex", "complex"),
    "dtype": ("DTypeLike", "DTypeLike"),
    "device": ("DeviceLike", "Device"),
    "key": ("ViewKey", "ViewKey"),
}

RESULTS = {"array": "Array", "arrays": "tuple[Array, ...]", "none": "None", "scalar": "Any", "bool": "bool"}


def wrapper_type(param: Param) -> str:
    return _PARAMETERS[param.role][0] + (" | None" if param.default == "None" else "")


def backend_type(param: Param) -> str:
    optional = param.default == "None" and param.role != "device"
    return _PARAMETERS[param.role][1] + (" | None" if optional else "")
