"""The wrappers generated from the op table: one for each primitive operation of the core.

A row that is named after a public function of arrayx is stable. The other rows are provisional, as are all those behind
`nn` and `optim`, and the fields of a row other than `name`, `kind` and `doc`.
"""

from typing import TYPE_CHECKING

from arrayx._base.errors import suggestion as _suggestion
from arrayx._base.naming import publish as _publish
from arrayx._table import ROWS as _ROWS
from arrayx._table import Row

from . import _wrappers
from ._wrappers import *  # noqa: F403

__all__ = ["Row", "table"]
__all__ += _wrappers.__all__
_publish(globals())


def table() -> tuple[Row, ...]:
    """Return the rows of the op table.

    >>> row = arrayx.ops.table()[0]
    >>> row.name, row.kind
    ('add', 'deftensor')
    """
    return (*_ROWS.values(),)


if not TYPE_CHECKING:  # so that type checkers still catch a misspelt name

    def __getattr__(name: str) -> object:
        raise AttributeError(f"module 'arrayx.ops' has no op {name!r}.{_suggestion(name, _ROWS)}")
