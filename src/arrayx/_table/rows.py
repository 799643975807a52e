"""What a row of the op table is, and the constructors that declare one."""

from enum import Enum
from typing import Literal, NamedTuple

Kind = Literal["defdevice", "deftensor", "defvalue"]


class Rule(Enum):
    """How a row is differentiated."""

    ELEMENTWISE = "a partial derivative per input"
    VIEW = "none is needed: a view is found from its strides"
    LINEAR = "linear or bilinear: the op is its own forward rule"
    NONLINEAR = "a forward rule and its transpose"
    FUSED = "a composition of other rows, which levels run in its place; it may also state its transpose"
    NONE = "not differentiable"


class Param(NamedTuple):
    """One parameter. Its role says how it crosses into the core; see `tools/codegen/roles.py`."""

    name: str
    role: str
    default: str | None  # Python source, or None where the argument is required
    passed: Literal["position", "either", "keyword"]


class Category(NamedTuple):
    """The dtypes of an elementwise row."""

    kinds: str  # those with a loop: b(ool), i(nt), u(nsigned), f(loat), c(omplex)
    lift: Literal["refuse", "int8", "float", "default_float", "bool"]  # where bool and integers go without one
    result: Literal["same", "bool", "real"] = "same"


class Formula(NamedTuple):
    """The mathematics of an elementwise row."""

    category: Category
    expression: str  # scalar C, in terms of the parameters
    overrides: dict[str, str]  # other expressions for some kinds; "h" works on the bits of a 16-bit float
    partials: tuple[str, ...]  # one per parameter, in arrayx ops; `y` is the result, and `None` means no rule
    # The CPU has a vector form, `vec_<name>`, perhaps in double precision alone. The expression serves rare lanes.
    vectorised: bool | Literal["double"]
    weight: int | None  # the arithmetic, as a multiple of reading one element; None to judge it by the expression
    steep: tuple[str, ...]  # the operands whose partial has a pole or a branch point
    selects: tuple[str, ...]  # those on which the result does not depend at all where their partial is zero


class Row(NamedTuple):
    """One primitive operation, mirrored by the C entry point `arrayx_<name>`."""

    name: str
    kind: Kind
    params: tuple[Param, ...]
    returns: str
    rule: Rule
    doc: str
    formula: Formula | None = None
    operator: str | None = None  # the `Array` special method, without underscores
    targets: int = 0  # how many of its first arguments it writes to


def _parse(signature: str) -> tuple[Param, ...]:
    """Read a Python-style signature whose annotations are roles."""
    parts = signature.split(", ")
    params = []
    for place, part in enumerate(parts):
        if part in ("/", "*"):
            continue
        declaration, _, default = part.partition(" = ")
        name, role = declaration.split(": ")
        param = Param(name, role, default or None, "either")
        if "/" in parts[place:]:
            param = param._replace(passed="position")
        elif "*" in parts[:place]:
            param = param._replace(passed="keyword")
        params.append(param)
    return tuple(params)


def defdevice(name: str, signature: str, doc: str) -> Row:
    """Declare an op that takes a device and allocates on it."""
    params = _parse(f"{signature}, dtype: dtype = None, device: device = None")
    return Row(name, "defdevice", params, "array", Rule.NONE, doc)


def deftensor(
    name: str,
    signature: str,
    rule: Rule,
    doc: str,
    *,
    returns: str = "array",
    operator: str | None = None,
    targets: int = 1,
) -> Row:
    """Declare an op that takes arrays on one device, and returns arrays there or writes to its first `targets`."""
    written = targets if returns == "none" else 0
    return Row(name, "deftensor", _parse(signature), returns, rule, doc, operator=operator, targets=written)


def defvalue(name: str, signature: str, doc: str, *, returns: str) -> Row:
    """Declare an op that takes arrays and returns a Python value."""
    return Row(name, "defvalue", _parse(signature), returns, Rule.NONE, doc)


def elementwise(
    call: str,
    category: Category,
    expression: str,
    partials: str | None,
    doc: str,
    *,
    vectorised: bool | Literal["double"] = False,
    weight: int | None = None,
    operator: str | None = None,
    steep: str = "",
    selects: str = "",
    **overrides: str,
) -> Row:
    """Declare a broadcasting `deftensor` row from its call form, such as `"add(x1, x2)"`.

    `partials` are separated by semicolons, and are None where the row is not differentiable. A partial written as
    `None` makes it an error to differentiate in that one operand. One that names the tangent `t` gives the whole
    product with it, which a real row can then compute in one pass. `steep` and `selects` list operands; see `Formula`.
    """
    name, _, names = call.removesuffix(")").partition("(")
    params = tuple(Param(each, "operand", None, "position") for each in names.split(", "))
    stated = tuple(partials.split("; ")) if partials else ()
    formula = Formula(
        category, expression, overrides, stated, vectorised, weight, tuple(steep.split()), tuple(selects.split())
    )
    return Row(name, "deftensor", params, "array", Rule.ELEMENTWISE if partials else Rule.NONE, doc, formula, operator)
