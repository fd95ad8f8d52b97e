"""The table that `explain` and `profile` return."""

from __future__ import annotations

import html
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from pyconv.runtime import Step


@dataclass(frozen=True, repr=False)
class Report:
    """The steps of a run, printable as a table.

    A row's `name` joins the nodes that were fused into it with " + ". `nodes` tells where each
    node of the model runs: "webgl", "numpy", or nowhere since it was "folded" into a constant.
    """

    rows: list[Step]
    nodes: list[tuple[str, str]]

    def __iter__(self) -> Iterator[Step]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def total_ms(self) -> float:
        """The time of all the steps, which is 0 unless they were profiled."""
        return sum(row.ms or 0.0 for row in self.rows)

    def _cells(self) -> list[list[str]]:
        timed = any(row.ms is not None for row in self.rows)
        cells = [["step", "kernel", "shape", *["ms"] * timed, "nodes"]]
        for row in self.rows:
            shape = "×".join(map(str, row.shape)) or "scalar"
            cells.append([row.kind, row.kernel, shape, *[f"{row.ms or 0:.2f}"] * timed, row.name])
        return cells

    def _summary(self) -> str:
        steps = Counter(row.kind for row in self.rows)
        nodes = Counter(place for _, place in self.nodes)
        summary = "; ".join(
            f"{title}: {', '.join(f'{count} {kind}' for kind, count in counts.items()) or 'none'}"
            for title, counts in (("steps", steps), ("nodes", nodes))
        )
        return f"{summary}; {self.total_ms:.2f} ms in all" if self.total_ms else summary

    def __repr__(self) -> str:
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in cells]
        return "\n".join([*lines, self._summary()])

    def _repr_html_(self) -> str:
        lines = []
        for index, line in enumerate(self._cells()):
            tag = "td" if index else "th"
            cells = "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in line)
            lines.append(f"<tr>{cells}</tr>")
        return f"<table><caption>{self._summary()}</caption>{''.join(lines)}</table>"
