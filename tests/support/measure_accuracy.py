"""measure_accuracy.py SWEEP FOLDER: rewrites the tables of docs/accuracy.md.

Each float32 sweep leaves its result in FOLDER, and one that is there is not run again.
"""

import math
import re
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from exact import ELEMENTARY, SPECIAL, largest_error, sample

import arrayx as xp
from arrayx._ffi import lib

PAGE = Path(__file__).parents[2] / "docs" / "accuracy.md"
SETS = lib.ax_available_isas().split()
SWEPT = {row.name: row.formula.vectorised for row in xp.ops.table() if row.formula and len(row.params) == 1}
SLOW = ("betainc", "gammainc", "gammaincc", "ndtri", "polygamma", "zeta")  # in mpmath
ROUNDS = dict.fromkeys(ELEMENTARY, 200) | dict.fromkeys(SPECIAL, 50) | dict.fromkeys(SLOW, 5)


def in_single(name):
    if not SWEPT.get(name):
        return None
    result = Path(sys.argv[2], name)
    if not result.exists() or result.stat().st_mtime < Path(sys.argv[1]).stat().st_mtime:
        # A row that goes through double precision would be compared with itself.
        reference = "baseline" if SWEPT[name] == "double" else SETS[0]
        result.write_bytes(subprocess.check_output([sys.argv[1], name, SETS[0], reference]))
    return float(result.read_text().split()[0])


def in_double(name):
    samples, errors = list(sample(name, ROUNDS[name])), []
    for each in SETS:
        lib.ax_select_isa(each)
        errors.append(largest_error(name, samples)[0])
    return max(errors), sum(len(values) for _, values in samples)


def rounded_up(error):
    return "" if error is None else f"{math.ceil(error * 100) / 100:.2f}" if error < 10 else f"{math.ceil(error):,}"


def line_for(name):
    error, points = in_double(name)
    return f"| `{name}` | {rounded_up(in_single(name))} | {rounded_up(error)} | {points:,} |\n"


if __name__ == "__main__":
    Path(sys.argv[2]).mkdir(exist_ok=True)
    text, head = PAGE.read_text(), "| Function | float32 | float64 | Points in float64 |\n|---|--:|--:|--:|\n"
    with ProcessPoolExecutor() as processes:
        for marker, names in (("<!-- elementary -->\n", ELEMENTARY), ("<!-- special -->\n", sorted(SPECIAL))):
            text = re.sub(rf"{marker}(\|.*\n)*", marker + head + "".join(processes.map(line_for, names)), text)
    PAGE.write_text(text)
