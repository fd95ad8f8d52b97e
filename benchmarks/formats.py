"""How figures and tables are written."""

import math
from collections.abc import Iterable, Sequence

from benchmarks.results import Record

MISSING = "–"
STATUS_WORDS = {"wrong": "wrong", "failed": "fails"}


def figure(value: float) -> str:
    """Three significant digits, or the whole part where that is longer."""
    decimals = 2 - math.floor(math.log10(value)) if value > 0 else 0
    return f"{value:,.{max(decimals, 0)}f}"


def ratio(value: float | None) -> str:
    return MISSING if value is None else f"{value:.2f}×"


def megabytes(count: float | None) -> str:
    return MISSING if count is None else f"{figure(count / 1e6)} MB"


def milliseconds(record: Record | None) -> str:
    """A record's time, or the word for why it has none."""
    if record is None:
        return MISSING
    return STATUS_WORDS.get(record.status) or figure(record.ms)


def table(head: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> str:
    """A Markdown table. Columns after the first `text_columns` hold figures and align right."""
    rule = ["---" if index < text_columns else "--:" for index in range(len(head))]
    lines = [[_escape(cell) for cell in line] for line in (head, rule, *rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _escape(cell: str) -> str:
    return cell.replace("|", r"\|").replace("<", r"\<")
