"""Plain tables for the commands that work straight on the database."""

from collections.abc import Sequence


def print_columns(rows: Sequence[Sequence[str]]) -> None:
    from roost.cluster.logs import printable

    table = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for line in table:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
