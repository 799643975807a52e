"""The roles of parameters and results: their types in a wrapper, at a backend and in C.

`native/python/preamble.h` converts each to its C type.
"""

from .table import Param

# role: (what a wrapper accepts, what a backend receives, what an entry point takes)
_PARAMETERS = {
    "array": ("Array", "Handle", "const ax_array *"),
    "operand": ("Array | complex", "Handle | complex", "const ax_operand *"),
    "arrays": ("Sequence[Array]", "tuple[Array, ...]", "const ax_arrays *"),
    "ints": ("int | Sequence[int]", "int | Sequence[int]", "const ax_ints *"),
    "int": ("int", "int", "int64_t "),
    "int | None": ("int | None", "int | None", "const int64_t *"),
    "bool": ("bool", "bool", "bool "),
    "float": ("float", "float", "double "),
    "str": ("str", "str", "const char *"),
    "op": ("str", "str", "const char *"),
    "scalar": ("complex", "complex", "const ax_scalar *"),
    "dtype": ("DTypeLike", "DTypeLike", "const ax_dtype *"),
    "device": ("DeviceLike", "Device", "int "),
    "key": ("ViewKey", "ViewKey", "const ax_key *"),
}

RESULTS = {"array": "Array", "arrays": "tuple[Array, ...]", "none": "None", "scalar": "Any", "bool": "bool"}


def wrapper_type(param: Param) -> str:
    return _PARAMETERS[param.role][0] + (" | None" if param.default == "None" else "")


def backend_type(param: Param) -> str:
    optional = param.default == "None" and param.role != "device"
    return _PARAMETERS[param.role][1] + (" | None" if optional else "")


def c_type(param: Param) -> str:
    """None is a null pointer."""
    own = _PARAMETERS[param.role][2]
    return f"const {own}*" if param.role in ("int", "bool") and param.default == "None" else own
