"""Writes the kernel of a loop nest, which may also ask for the "place" where an argmax or an argmin found its value.

The grid's axes are rows and columns. Without a reduction all are columns, and a work item takes one block of LANES
adjacent elements. Otherwise a team takes a row, and passes over its columns once for each depth of reductions. It keeps
only the values that are the same for the whole row, and computes the others again in each pass that needs them.

If an array is turned, a group takes a tile of the last two axes, and first reads that array's part into local memory.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, NamedTuple

from arrayx._accelerator import expressions
from arrayx._accelerator.driver import Kernel
from arrayx._accelerator.sources import read, start, template
from arrayx._accelerator.types import c_type, converted
from arrayx._loops.rows import looped_as
from arrayx._table import ROWS

if TYPE_CHECKING:
    from collections.abc import Iterable

    from arrayx._accelerator.driver import Driver, Tuning
    from arrayx._loops.nest import Op

# With a huge argument in any lane, the vector forms of these are wrong in PoCL 3.1, also in the other lanes.
_WARY_OF_LARGE = ("sin", "cos", "tan")
# How an array meets a row: with one element, with one for each block, with adjacent ones, with adjacent ones that are
# aligned as a whole block, with ones that are adjacent to those of the next row, or with any stride.
Access = Literal["row", "block", "dense", "packed", "turned", "strided"]
_FEW_OPS = 6  # which leave a GPU waiting for memory
ACROSS = 8  # blocks in each row of a tile


class Recipe(NamedTuple):
    """All that the text of a kernel depends on."""

    ops: tuple[Op, ...]
    accesses: tuple[Access, ...]  # of each array
    row_rank: int  # 0 if there is no reduction
    column_rank: int
    lanes: int
    is_huge: bool  # whether counts need 64 bits, whose division is slow
    has_vectors: bool  # whether a block is computed as one, which is quicker on a CPU


class _Writer:
    def __init__(self, driver: Driver, recipe: Recipe, tuning: Tuning) -> None:
        self.driver, self.recipe, self.ops = driver, recipe, recipe.ops
        self.is_light = not tuning.is_serial and len(self.ops) <= _FEW_OPS
        self.lines: list[str] = []
        self.functions: dict[str, str] = {}
        self.depths: list[int] = []  # how many reductions lead to each value
        self.varies: list[bool] = []  # along the row
        self.is_wide: list[bool] = []  # whether it has an element for each lane
        for op in self.ops:
            operands, is_fold = op.operands, op.axes is not None
            access = recipe.accesses[op.args[-1]] if op.name in ("read", "store") else "row"
            self.depths.append(is_fold + max((self.depths[i] for i in operands), default=0))
            self.varies.append(not is_fold and (access != "row" or any(self.varies[i] for i in operands)))
            self.is_wide.append(
                not is_fold and (access not in ("row", "block") or any(self.is_wide[i] for i in operands))
            )

    def _at(self, value: int) -> str:
        return f"v{value}[l]" if self.is_wide[value] else f"v{value}"

    def _locate(self, number: str, kind: str, rank: int, arrays: Iterable[int], origin: str) -> None:
        """Declare each array's offset at a row or a block, and for a block its first column along the last axis."""
        arrays, self.lines = list(arrays), [*self.lines, f"COUNT {kind}_rest = {number};"]
        self.lines += [f"I64 {kind}{k} = {origin.format(k)};" for k in arrays]
        for d in reversed(range(rank)):
            length, is_last = f"(COUNT)args.{kind}_lengths[{d}]", kind == "column" and d == rank - 1
            self.lines.append(f"I64 {kind}_{d} = {kind}_rest{f' % {length}' * (d > 0)}; {kind}_rest /= {length};")
            self.lines += [f"{kind}_{d} *= LANES;"] * is_last
            self.lines += [f"{kind}{k} += {kind}_{d} * args.{kind}_strides[{k}][{d}];" for k in arrays]

    def _element(self, op: Op, lane: str) -> tuple[str, str]:
        """Return the array of a read or a store, and the offset of a lane."""
        k = op.args[-1]
        step = f"args.column_strides[{k}][{self.recipe.column_rank - 1}]"
        steps = {"block": 0, "dense": op.dtype.itemsize, "packed": op.dtype.itemsize}
        access = self.recipe.accesses[k]
        return f"array{k}", f"row{k}" if access == "row" else f"column{k} + {lane} * {steps.get(access, step)}"

    def _define(self, value: int, expression: str) -> None:
        kind = c_type(self.ops[value].dtype)
        if self.is_wide[value]:
            self.lines.append(f"{kind} v{value}[LANES]; EACH_LANE v{value}[l] = {expression};")
        else:
            self.lines.append(f"{kind} v{value} = {expression};")

    def _call(self, op: Op, args: Iterable[str], on_vectors: bool = False) -> str:
        dtype, wide = self.ops[op.args[-1]].dtype, self.driver.has_float64
        name, self.functions[name] = expressions.function(op.name, dtype, on_vectors=on_vectors)
        given = [converted(text, self.ops[i].dtype, dtype, wide) for text, i in zip(args, op.args, strict=True)]
        return f"{name}({', '.join(given)})"

    def _joining(self, op: Op) -> tuple[str, str]:
        """Return the function that joins two tallies, and the code that it takes."""
        kind, tally = c_type(op.dtype), f"tally_{c_type(op.dtype)}"
        if ROWS[op.name].formula is None:
            return f"join_{kind}", op.name.upper()
        row, self.functions[row] = expressions.function(op.name, op.dtype)
        name = f"join_{row}"
        joined = f"a.place == NOWHERE ? b : b.place == NOWHERE ? a : tally_of_{kind}({row}(a.value, b.value), 0)"
        self.functions[name] = f"FUNCTION {tally} {name}(I32 fold, {tally} a, {tally} b) {{ return {joined}; }}\n"
        return name, "BY_LOOP"

    def _row(self, value: int, op: Op) -> None:
        if not (self.is_wide[value] and self.recipe.has_vectors and expressions.takes_vectors(op.name, op.dtype)):
            self._define(value, self._call(op, map(self._at, op.args)))
            return
        kind = c_type(op.dtype)
        vectors = [f"LOAD_VECTOR(v{i})" if self.is_wide[i] else f"(VECTOR_{kind})v{i}" for i in op.args]
        self.lines.append(f"{kind} v{value}[LANES];")
        if op.name in _WARY_OF_LARGE:
            by_lane = f"ROLLED for (int l = 0; l < LANES; l++) v{value}[l] = {self._call(op, map(self._at, op.args))};"
            self.lines.append(f"if (ANY_LANE(fabs({vectors[0]}) > ({kind})0x1p20f)) {by_lane} else")
        self.lines.append(f"STORE_VECTOR(v{value}, {self._call(op, vectors, on_vectors=True)});")

    def _memory(self, value: int, op: Op) -> None:
        """A block that is not whole reads its first element again, and stores only its own."""
        kind, k = c_type(op.dtype), op.args[-1]
        access, pack = self.recipe.accesses[k], f"AT(pack_{kind}, array{k}, column{k})"
        if access == "turned":
            self._define(value, f"tile{k}[LOCAL_ID % {ACROSS} * LANES + (l < count ? l : 0)][LOCAL_ID / {ACROSS}]")
        elif op.name == "read" and self.is_wide[value]:
            each, part = (read(op.dtype, *self._element(op, lane)) for lane in ("l", "(l < count ? l : 0)"))
            whole = f"EACH_LANE v{value}[l] = {each};"
            if access == "packed":
                whole = f"pack_{kind} p = {pack}; EACH_LANE v{value}[l] = p.lane[l]{' != 0' * (kind == 'BOOL')};"
            self.lines.append(f"{kind} v{value}[LANES];")
            self.lines.append(f"if (count == LANES) {{ {whole} }}")
            self.lines.append(f"else for (int l = 0; l < LANES; l++) v{value}[l] = {part};")
        elif op.name == "read":
            self._define(value, read(op.dtype, *self._element(op, "0")))
        else:
            pointer, offset = self._element(op, "l")
            if self.varies[value]:
                store = f"AT({kind}, {pointer}, {offset}) = {self._at(op.args[0])};"
                whole = f"EACH_LANE {store}"
                if access == "packed":
                    whole = f"pack_{kind} p; EACH_LANE p.lane[l] = {self._at(op.args[0])}; {pack} = p;"
                self.lines.append(f"if (count == LANES) {{ {whole} }} else EACH_LANE if (l < count) {store}")
            elif self.recipe.row_rank:
                place = f"{offset} + s.part * {op.dtype.itemsize}"
                self.lines.append(f"if (s.is_needed && !s.member) AT({kind}, {pointer}, {place}) = v{op.args[0]};")
            else:
                self.lines.append(f"AT({kind}, {pointer}, {offset}) = v{op.args[0]};")

    def _emit(self, values: Iterable[int]) -> None:
        for value in values:
            op = self.ops[value]
            if op.name in ("read", "store"):
                self._memory(value, op)
            elif op.name == "number":
                words = (f"args.numbers[{op.args[0]}][{i}]" for i in (0, 1))
                given = f"number_{c_type(looped_as(op.dtype))}({', '.join(words)})"
                self._define(value, converted(given, looped_as(op.dtype), op.dtype, self.driver.has_float64))
            elif op.name == "cast":
                source = self.ops[op.args[0]].dtype
                self._define(value, converted(self._at(op.args[0]), source, op.dtype, self.driver.has_float64))
            elif op.name == "place":
                self._define(value, f"tally{op.args[0]}.place")
            elif op.axes is None:
                self._row(value, op)

    def _block(self, goals: list[int]) -> None:
        """Compute all that some values need of the block `block`, and those of them that are stores."""
        needed = set(goals)
        for value in reversed(range(len(self.ops))):
            if value in needed:
                needed.update(i for i in self.ops[value].operands if self.varies[i])
        values, last = sorted(needed), self.recipe.column_rank - 1
        arrays = [self.ops[value].args[-1] for value in values if self.ops[value].name in ("read", "store")]
        self._locate("block", "column", last + 1, arrays, "row{}")
        self.lines.append(f"I32 count = LANES == 1 ? 1 : lesser(LANES, args.width - column_{last});")
        self._emit(sorted(values, key=lambda value: self.ops[value].name == "store"))

    def _pass(self, folds: list[int], stores: list[int]) -> None:
        named = [(i, c_type(self.ops[i].dtype), *self._joining(self.ops[i])) for i in folds]
        for i, kind, _, fold in named:
            self.lines.append(f"tally_{kind} lanes{i}[LANES]; EACH_LANE lanes{i}[l] = no_tally_{kind}({fold});")
        self.lines += ["PIPELINED"] * (self.is_light and self.recipe.lanes == 1)
        self.lines.append("for (I64 block = begin; block < end; block += args.teams.members) {")
        self._block(folds + stores)
        last = self.recipe.column_rank - 1
        place = f"{f'block / args.column_lengths[{last}] * args.width + ' * (last > 0)}column_{last} + l"
        for i, kind, join, fold in named:
            term = f"tally_of_{kind}({self._at(self.ops[i].args[0])}, {place})"
            step = f"lanes{i}[l] = {join}({fold}, lanes{i}[l], {term});"
            self.lines.append(f"if (count == LANES) {{ EACH_LANE {step} }} else EACH_LANE if (l < count) {step}")
        self.lines.append("}")
        for i, kind, join, fold in named:
            self.lines += [
                "UNROLL for (int n = LANES / 2; n > 0; n /= 2)",
                f"    EACH_LANE if (l < n) lanes{i}[l] = {join}({fold}, lanes{i}[l], lanes{i}[(l + n) % LANES]);",
                f"tally_{kind} tally{i} = lanes{i}[0];",
                f"JOIN_TEAM(tally_{kind}, {join}, {fold}, tally{i}, shared_{kind}, s, args.teams.members);",
                f"{kind} v{i} = tally{i}.value;",
            ]

    def _enter_tile(self) -> None:
        """Read the turned arrays, with neighbours going down the tile, and find this work item's block."""
        last = self.recipe.column_rank - 1
        turned = [op for op in self.ops if op.name == "read" and self.recipe.accesses[op.args[0]] == "turned"]
        self.lines += [
            f"#define DOWN (GROUP / {ACROSS})",
            *[f"SHARED {c_type(op.dtype)} tile{op.args[0]}[{ACROSS} * LANES][DOWN + 1];" for op in turned],
            f"COUNT height = args.column_lengths[{last - 1}], length = args.column_lengths[{last}], tile = GROUP_ID;",
            f"COUNT across = (length + {ACROSS - 1}) / {ACROSS}, down = (height + DOWN - 1) / DOWN;",
            f"I64 left = tile % across * {ACROSS}, top = tile / across % down * DOWN;",
            "I64 corner = (tile / across / down * (I64)height + top) * length + left;",
            "{",
        ]
        self._locate("corner", "column", last + 1, [op.args[0] for op in turned], "row{}")
        self.lines.append(f"EACH_LANE {{ I32 i = LOCAL_ID % DOWN, j = LOCAL_ID / DOWN + l * {ACROSS};")
        self.lines.append("if (top + i < height && left * LANES + j < args.width) {")
        for op in turned:
            k = op.args[0]
            offset = f"column{k} + i * {op.dtype.itemsize} + j * args.column_strides[{k}][{last}]"
            self.lines.append(f"tile{k}[j][i] = {read(op.dtype, f'array{k}', offset)};")
        self.lines += [
            "} } }",
            "BARRIER();",
            f"if (top + LOCAL_ID / {ACROSS} >= height || left + LOCAL_ID % {ACROSS} >= length) return;",
            f"I64 block = corner + LOCAL_ID / {ACROSS} * (I64)length + LOCAL_ID % {ACROSS};",
        ]

    def _steady(self, depth: int) -> list[int]:
        return [
            i for i, op in enumerate(self.ops) if self.depths[i] == depth and not self.varies[i] and op.name != "store"
        ]

    def body(self) -> list[str]:
        arrays, deepest = range(len(self.recipe.accesses)), max(self.depths)
        stores = [i for i, op in enumerate(self.ops) if op.name == "store"]
        varying, steady = ([i for i in stores if self.varies[i] is flag] for flag in (True, False))
        if not self.recipe.row_rank:
            self.lines += [f"I64 row{k} = args.offsets[{k}];" for k in arrays]
            if "turned" in self.recipe.accesses:
                self._enter_tile()
            else:
                self.lines += ["I64 block = GLOBAL_ID;", "if (block >= args.blocks) return;"]
            self._emit(self._steady(0))
            self._block(varying)
        else:
            for kind in sorted({c_type(op.dtype) for op in self.ops if op.axes is not None}):
                self.lines.append(f"SHARED tally_{kind} shared_{kind}[GROUP];")
            self.lines += [
                "seat s = take_seat(args.teams);",
                "I64 begin = s.part * args.blocks_per_part + s.member;",
                "I64 end = s.is_needed ? lesser(args.blocks, (s.part + 1) * args.blocks_per_part) : 0;",
            ]
            self._locate("s.line", "row", self.recipe.row_rank, arrays, "args.offsets[{}]")
            self._emit(self._steady(0))
            is_late = any(self.depths[i] == deepest for i in varying)
            for depth in range(1, deepest + 1 + is_late):  # stores come in the last pass, as they may be in place
                folds = [i for i, op in enumerate(self.ops) if op.axes is not None and self.depths[i] == depth]
                self._pass(folds, varying if depth == deepest + is_late else [])
                self._emit(self._steady(depth))
        self._emit(steady)
        return self.lines


def _fields(recipe: Recipe) -> dict[str, tuple[int, ...]]:
    """Return the shapes of the words that a kernel takes after those of its teams, in order."""
    arrays, numbers = len(recipe.accesses), sum(op.name == "number" for op in recipe.ops)
    fields: dict[str, tuple[int, ...]] = {"blocks": (), "blocks_per_part": (), "width": ()}
    for kind, rank in (("row", recipe.row_rank), ("column", recipe.column_rank)):
        fields |= {f"{kind}_lengths": (rank,), f"{kind}_strides": (arrays, rank)}
    fields |= {"offsets": (arrays,), "numbers": (numbers, 2)}
    return {name: shape for name, shape in fields.items() if all(shape)}


def generate(driver: Driver, tuning: Tuning, recipe: Recipe, words: int) -> Kernel:
    """Build the kernel, given how many words it takes."""
    writer, arrays = _Writer(driver, recipe, tuning), len(recipe.accesses)
    body, group = writer.body(), tuning.team if recipe.row_rank or "turned" in recipe.accesses else tuning.group
    in_memory = 8 * (arrays + words) > tuning.argument_bytes
    packed = {
        c_type(op.dtype): op.dtype.itemsize * recipe.lanes
        for op in recipe.ops
        if op.name in ("read", "store") and recipe.accesses[op.args[-1]] == "packed"
    }
    fields = ", ".join(name + "".join(f"[{n}]" for n in shape) for name, shape in _fields(recipe).items())
    pointers = "".join(f"GLOBAL U8 *array{k}, " for k in range(arrays))
    source = [
        start(driver, group, {looped_as(op.dtype) for op in recipe.ops}, recipe.lanes, recipe.has_vectors),
        template("teams.h"),
        *writer.functions.values(),
        *[f"typedef struct __attribute__((aligned({n}))) {{ {T} lane[LANES]; }} pack_{T};" for T, n in packed.items()],
        f"typedef {'U64' if recipe.is_huge else 'U32'} COUNT;",
        f"typedef struct {{ teams teams; I64 {fields}; }} arguments;",
        "#define args (*given)" if in_memory else "",
        f"KERNEL run({pointers}{'GLOBAL const arguments *given' if in_memory else 'const arguments args'}) {{",
        *body,
        "}\n",
    ]
    return Kernel(driver, tuning, "\n".join(source), "run", group, in_memory)
