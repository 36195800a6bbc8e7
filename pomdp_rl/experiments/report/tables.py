"""A table, as text for a page and as CSV and Markdown. Names stay text in each."""

import csv
import io
import re
from collections.abc import Sequence
from typing import NamedTuple

from pomdp_rl.evaluation.scores import significant

Cell = str | int | float | None


class Table(NamedTuple):
    name: str  # of its files
    title: str
    caption: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    def as_csv(self) -> bytes:
        writer = csv.writer(text := io.StringIO())
        writer.writerows([map(_no_formula, row) for row in (self.columns, *self.rows)])
        return text.getvalue().encode("utf-8-sig")  # or Excel misreads it

    def as_markdown(self) -> bytes:
        rows = [[*map(_no_markup, row)] for row in (self.columns, *self.rows)]
        rows.insert(1, ["---"] * len(self.columns))
        lines = [f"| {' | '.join(row)} |" for row in rows]
        return "\n".join([f"{self.title}. {self.caption}", "", *lines, ""]).encode()


def shown(cell: Cell) -> str:
    if isinstance(cell, float):
        return f"{cell:,.0f}" if abs(cell) >= 1000 else significant(cell)
    return "–" if cell is None else f"{cell:,}" if isinstance(cell, int) else cell


def _no_formula(cell: Cell) -> Cell:
    is_live = isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell)
    return f"'{cell}" if is_live else cell


def _no_markup(cell: Cell) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(shown(cell).split()))
