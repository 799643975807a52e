"""What a row of the op table is, and the constructors that declare one."""

from enum import Enum
from typing import Any, Literal, NamedTuple, TypedDict, Unpack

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


class Reduction(NamedTuple):
    """The mathematics of a reduction: elementwise rows on each element, a fold, and more such rows on its total."""

    combine: str  # a binary elementwise row that is associative and commutative
    identity: float | None  # the fold of no elements, or None if that is an error
    terms: tuple[str, ...]
    finish: tuple[str, ...]  # a binary one takes the number of elements as well
    partial: str | None
    steep: bool
    of_truths: bool  # it reads whether each element is nonzero
    locates: bool  # it gives the place of the element that the fold chose

    @property
    def fold(self) -> str:
        """The name of its fold in a loop nest. A "mean" does the first of `finish` too, before it rounds the sum."""
        if self.combine == "add" and self.finish[:1] == ("divide",):
            return "mean"
        return "arg" * self.locates + TUNED_FOLDS.get(self.combine, self.combine)

    @property
    def after_fold(self) -> tuple[str, ...]:
        return self.finish[self.fold == "mean" :]


# The rows whose folds have kernels of their own, and the names of those.
TUNED_FOLDS = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}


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
    reduction: Reduction | None = None
    core: str = ""  # the C call that does its work, if that is not `ax_<name>` of its arguments
    batching: str = ""  # its rule in `_transforms/batch_rules.py`
    flops: str = ""  # Python, on its parameters, its first result `out` and the helpers in `profiler/_counting.py`
    needs: str = ""  # what only values can give it, such as the shape of its result
    fails_by: Literal["", "values", "indices"] = ""  # it raises for some of any operand, or of its second alone
    names: tuple[str, ...] = ()  # under which `arrayx` has it
    casting: str = ""  # under `autocast` it runs in "half" or "float32", perhaps only "on CPUs" or "on GPUs"


class Facts(TypedDict, total=False):
    """The fields of a row that any constructor takes."""

    operator: str
    core: str
    batching: str
    flops: str
    needs: str
    fails_by: Literal["values", "indices"]
    public: bool  # whether `arrayx` has it under its name
    aliases: str  # its other names there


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


def _with(row: Row, facts: Facts) -> Row:
    fields: dict[str, Any] = dict(facts)
    names = (row.name,) * fields.pop("public", False) + tuple(fields.pop("aliases", "").split())
    return row._replace(names=names, **fields)


def defdevice(name: str, signature: str, doc: str, **facts: Unpack[Facts]) -> Row:
    """Declare an op that takes a device and allocates on it."""
    params = _parse(f"{signature}, dtype: dtype = None, device: device = None")
    return _with(Row(name, "defdevice", params, "array", Rule.NONE, doc), facts)


def deftensor(
    name: str, signature: str, rule: Rule, doc: str, *, returns: str = "array", targets: int = 1, **facts: Unpack[Facts]
) -> Row:
    """Declare an op that takes arrays on one device, and returns arrays there or writes to its first `targets`."""
    written = targets if returns == "none" else 0
    return _with(Row(name, "deftensor", _parse(signature), returns, rule, doc, targets=written), facts)


def defvalue(name: str, signature: str, doc: str, *, returns: str, **facts: Unpack[Facts]) -> Row:
    """Declare an op that takes arrays and returns a Python value."""
    return _with(Row(name, "defvalue", _parse(signature), returns, Rule.NONE, doc), facts)


def elementwise(
    call: str,
    category: Category,
    expression: str,
    partials: str | None,
    doc: str,
    *,
    vectorised: bool | Literal["double"] = False,
    weight: int | None = None,
    steep: str = "",
    selects: str = "",
    operator: str | None = None,
    flops: str = "out.size",
    fails_by: Literal["", "indices"] = "",
    public: bool = False,
    aliases: str = "",
    **overrides: str,
) -> Row:
    """Declare a broadcasting `deftensor` row from its call form, such as `"add(x1, x2)"`.

    `partials` are separated by semicolons, and are None where the row is not differentiable. A partial written as
    `None` makes it an error to differentiate in that one operand. One that names the tangent `t` gives the whole
    product with it, which a real row can then compute in one pass. `steep` and `selects` list operands; see `Formula`.
    """
    name, _, operands = call.removesuffix(")").partition("(")
    params = tuple([Param(each, "operand", None, "position") for each in operands.split(", ")])
    stated = tuple(partials.split("; ")) if partials else ()
    formula = Formula(
        category, expression, overrides, stated, vectorised, weight, tuple(steep.split()), tuple(selects.split())
    )
    rule, names = Rule.ELEMENTWISE if partials else Rule.NONE, (name,) * public + tuple(aliases.split())
    head = name, "deftensor", params, "array", rule, doc, formula, operator
    return Row(*head, batching="elementwise", flops=flops, fails_by=fails_by, names=names)  # type: ignore[arg-type]


OVER_AXES = "x: array, /, *, axis: ints = None, keepdims: bool = False"


def reduction(
    name: str,
    combine: str,
    identity: float | None,
    partial: str | Rule,
    doc: str,
    *,
    term: str = "",
    finish: str = "",
    steep: bool = False,
    of_truths: bool = False,
    locates: bool = False,
    signature: str = OVER_AXES,
    **facts: Unpack[Facts],
) -> Row:
    """Declare a `deftensor` row that folds some axes. `term` and `finish` list rows, in order; see `Reduction`.

    `partial` is the derivative in one element `x`, in arrayx ops. `y` is the result, `n` the number of elements, and
    `sum` goes over the same axes. It is `steep` if it can be infinite. A `Rule` says that `_rules/` has it, or none.
    """
    formula, rule = (partial, Rule.NONLINEAR) if isinstance(partial, str) else (None, partial)
    stages = tuple(term.split()), tuple(finish.split())
    facts = {"batching": "reduction", "flops": f"{1 + len(stages[0])} * x.size", **facts}
    stated = Reduction(combine, identity, *stages, formula, steep, of_truths, locates)
    return deftensor(name, signature, rule, doc, **facts)._replace(reduction=stated)
