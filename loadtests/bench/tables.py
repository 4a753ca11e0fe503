"""Figures as Markdown tables, the form in which the docs hold them."""

import os
from collections.abc import Iterable, Sequence


def show(title: str, heads: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [heads, ["---"] * len(heads), *([_cell(value) for value in row] for row in rows)]
    print(f"\n{title} (load average {os.getloadavg()[0]:.1f})\n")
    print(*(f"| {' | '.join(line)} |" for line in lines), sep="\n", flush=True)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.{2 if abs(value) < 10 else 1 if abs(value) < 100 else 0}f}"
    return f"{value:,}" if isinstance(value, int) else str(value)
