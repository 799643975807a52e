"""Turn the figures that `run.py --save` wrote into the chart and the tables of `docs/performance.md`."""

import argparse
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from run import SUITES

DOCS = Path(__file__).resolve().parents[1] / "docs"
NAMES = {"arrayx": "arrayx", "numpy": "NumPy", "torch": "PyTorch", "jax": "JAX"}
LOSES_BELOW = 0.9


def speedups(result: dict[str, Any]) -> list[tuple[float, str]]:
    return sorted((row["speed-up"], name) for name, row in result["rows"].items())


def summary(results: dict[str, Any]) -> Iterator[str]:
    yield "| Suite | Rows | Compared with | Geometric mean | Worst row |"
    yield "|---|---|---|---|---|"
    for title, result in results.items():
        peers, (least, worst) = SUITES[title].peers, speedups(result)[0]
        against = "The fastest of the three" if len(peers) > 1 else NAMES[peers[0]]
        yield f"| `{title}` | {len(result['rows'])} | {against} | {result['mean']:.2f} | `{worst}` {least:.2f} |"


def rows(results: dict[str, Any]) -> Iterator[str]:
    yield f"| Row | {' | '.join(NAMES.values())} | Speed-up |"
    yield "|---" + "|--:" * (len(NAMES) + 1) + "|"
    for title, result in results.items():
        for name, row in result["rows"].items() if not title.startswith("more_") else ():
            times = (f"{row[key] * 1e6:,.{2 * (row[key] < 1e-5)}f}" if key in row else "" for key in NAMES)
            yield f"| `{name}` | {' | '.join(times)} | {row['speed-up']:.2f} |"


def compiled(results: dict[str, Any]) -> Iterator[str]:
    yield "| Row | arrayx, µs | Eager, µs | `jax.jit`, µs | Speed-up | First call, ms | Eager's, ms | JAX's, ms |"
    yield "|---" + "|--:" * 7 + "|"
    for name, row in results["compiled"]["rows"].items():
        times = [f"{row[key] * 1e6:,.0f}" for key in ("arrayx", "eager", "jax")]
        firsts = [f"{row[f'{key} first'] * 1e3:,.0f}" for key in ("arrayx", "eager", "jax")]
        yield f"| `{name}` | {' | '.join(times)} | {row['speed-up']:.2f} | {' | '.join(firsts)} |"


def training(results: dict[str, Any]) -> Iterator[str]:
    yield "| Row | Compiled, µs | Eager, µs | PyTorch, µs | Speed-up | First call, ms |"
    yield "|---" + "|--:" * 5 + "|"
    for name, row in results["compiled_train"]["rows"].items():
        times = [f"{row[key] * 1e6:,.0f}" for key in ("arrayx", "eager", "torch")]
        yield f"| `{name}` | {' | '.join(times)} | {row['speed-up']:.2f} | {row['arrayx first'] * 1e3:,.0f} |"


def losses(results: dict[str, Any]) -> Iterator[str]:
    yield f"| Suite | Rows under {LOSES_BELOW} |"
    yield "|---|---|"
    for title, result in results.items():
        losing = [f"`{name}` {speedup:.2f}" for speedup, name in speedups(result) if speedup < LOSES_BELOW]
        yield f"| `{title}` | {', '.join(losing) or 'None'} |"


def draw(results: dict[str, Any], path: Path) -> None:
    figure = Figure(figsize=(8, 0.45 * len(results) + 1), layout="constrained")
    axes = figure.subplots()
    for place, result in enumerate(results.values()):
        values = [row["speed-up"] for row in result["rows"].values()]
        heights = [place + (i * 0.618 % 1 - 0.5) / 2 for i in range(len(values))]
        axes.scatter(values, heights, s=12, c=["#0072b2" if value >= 1 else "#d55e00" for value in values], alpha=0.7)
        axes.vlines(result["mean"], place - 0.4, place + 0.4, color="black", linewidth=2)
    axes.axvline(1, color="grey", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_xlabel("Speed-up of each row (dots) and their geometric mean (bar)")
    axes.set_yticks(range(len(results)), list(results))
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110, metadata={"Software": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", type=Path)
    results = json.loads(parser.parse_args().figures.read_text())
    page = (DOCS / "performance.md").read_text()
    eager, traced = (
        {t: result for t, result in results.items() if SUITES[t].compiled is flag} for flag in (False, True)
    )
    tables = {table.__name__: table(eager) for table in (summary, losses, rows) if eager}
    if traced:
        tables |= {"compiled summary": summary(traced), "compiled": compiled(traced), "training": training(traced)}
    for name, lines in tables.items():
        marker = f"<!-- {name} -->\n"
        page = re.sub(f"{marker}(\\|.*\n)*", marker + "".join(f"{line}\n" for line in lines), page)
    (DOCS / "performance.md").write_text(page)
    if eager:
        draw(eager, DOCS / "performance.png")


if __name__ == "__main__":
    main()
