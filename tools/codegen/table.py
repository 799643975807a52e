"""The op table, loaded without the package around it, whose core may not be built yet."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

ROOT = Path(__file__).resolve().parents[2]

if TYPE_CHECKING:
    from arrayx._table import ROWS, codes, formats, machine
    from arrayx._table.rows import Formula, Param, Row, Rule
else:
    sys.path.append(str(ROOT / "src" / "arrayx"))
    from _table import ROWS, codes, formats, machine
    from _table.rows import Formula, Param, Row, Rule

__all__ = ["ROOT", "ROWS", "Formula", "Param", "Row", "Rule", "codes", "formats", "machine"]
