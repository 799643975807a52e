"""What a profile records, and its forms as a table and as a trace."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

from arrayx._base.errors import error, shown
from arrayx._operands.arguments import as_int


class Event(NamedTuple):
    """One call of an op, or one pass through a span. Times are in seconds, from the start of the first block."""

    name: str
    kind: Literal["op", "span"]
    start: float
    time: float
    bytes_read: int
    bytes_written: int
    bytes_allocated: int
    peak_bytes: int  # the most that were live during it, beyond those live at its start
    live_bytes: int  # at its end, in the whole process
    shapes: tuple[tuple[int, ...], ...]  # of an op's arrays
    thread: int


class Totals(NamedTuple):
    """The sums over the events of one name, and the highest of their peaks."""

    calls: int
    time: float
    bytes_read: int
    bytes_written: int
    bytes_allocated: int
    peak_bytes: int


Event.__module__ = Totals.__module__ = "arrayx.profiler"
Sample = tuple[str, float, float]  # a counter's name, a time, and its total then


def totals(events: Iterable[Event], kind: str) -> dict[str, Totals]:
    groups: dict[str, list[tuple[Any, ...]]] = {}
    for e in events:
        if e.kind == kind:
            figures = 1, e.time, e.bytes_read, e.bytes_written, e.bytes_allocated, e.peak_bytes
            groups.setdefault(e.name, []).append(figures)
    columns = {name: list(zip(*rows, strict=True)) for name, rows in groups.items()}
    return {name: Totals._make([*map(sum, each[:-1]), max(each[-1])]) for name, each in columns.items()}


def _as_time(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{seconds * scale:.1f} {unit}"


def as_bytes(count: int) -> str:
    power = min(max(count.bit_length() - 1, 0) // 10, 4)
    return f"{count / 1024**power:.1f} {' KMGT'[power]}iB" if power else f"{count} B"


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Return lines with the first column to the left, and the others to the right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows)


def checked_limit(limit: int | None) -> int | None:
    if limit is not None and as_int(limit) < 0:
        raise error(ValueError, f"limit must be None or at least 0, not {limit}")
    return limit


def tabulate(events: Sequence[Event], counters: dict[str, float], sort_by: str, limit: int | None) -> list[str]:
    """Return a table each for the ops, the spans and the counters, where there are any."""
    if sort_by not in (choices := ("name", *Totals._fields)):
        raise error(ValueError, f"sort_by must be one of {', '.join(choices)}, not {shown(sort_by)}")
    limit, tables = checked_limit(limit), []
    for kind in ("op", "span"):
        found = sorted(totals(events, kind).items())
        if sort_by != "name":
            found.sort(key=lambda item: -getattr(item[1], sort_by))
        rows = [(name, str(t.calls), _as_time(t.time), *map(as_bytes, t[2:])) for name, t in found[:limit]]
        if found:
            tables.append(aligned([(kind, "calls", "time", "read", "written", "allocated", "peak"), *rows]))
    if counters:
        tables.append(aligned([("counter", "total"), *[(name, f"{total:.12g}") for name, total in counters.items()]]))
    return tables


def chrome_trace(events: Iterable[Event], samples: Iterable[Sample]) -> dict[str, Any]:
    """Return the Trace Event Format's object, whose times are in microseconds."""
    process, entries = os.getpid(), []

    def add_sample(name: str, time: float, value: float) -> None:
        if math.isfinite(value):  # JSON has no others
            entries.append({"name": name, "ph": "C", "ts": time * 1e6, "pid": process, "args": {"value": value}})

    for e in sorted(events, key=lambda e: (e.start, -e.time)):
        details = {field: getattr(e, field) for field in (*Totals._fields[2:], "shapes")}
        place = {"ts": e.start * 1e6, "dur": e.time * 1e6, "pid": process, "tid": e.thread}
        entries.append({"name": e.name, "cat": e.kind, "ph": "X", **place, "args": details})
        add_sample("live bytes", e.start + e.time, e.live_bytes)
    for sample in samples:
        add_sample(*sample)
    return {"traceEvents": entries, "displayTimeUnit": "ms"}
