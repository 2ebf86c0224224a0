"""What commands show: tables for standard output, notes and progress bars on standard error."""

import sys
from collections.abc import Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")
SIMULATED = "Simulated data: these figures say nothing about real tools."


def note(message: str) -> None:
    print(message, file=sys.stderr)


def progress(items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    """Show a bar on a terminal, once the work has taken half a second."""
    if not sys.stderr.isatty():
        return items
    from tqdm import tqdm

    return tqdm(items, desc=label, total=total, delay=0.5, leave=False)


def table(header: Sequence[str], rows: Iterable[Sequence[object]], number: str = ".1f") -> str:
    """Align columns: text to the left, numbers to the right, and a dash for None."""
    body = [list(row) for row in rows]
    is_text = [any(isinstance(row[i], str) for row in body) for i in range(len(header))]

    def show(cell: object) -> str:
        return "-" if cell is None else format(cell, number) if isinstance(cell, float) else str(cell)

    lines = [[show(cell) for cell in row] for row in [header, *body]]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if text else cell.rjust(width)
            for cell, width, text in zip(line, widths, is_text, strict=True)
        ).rstrip()
        for line in lines
    )
