"""A table, and its CSV, Markdown and LaTeX."""

import csv
import io
import re
from collections.abc import Sequence
from typing import NamedTuple

from pomdp_rl.evaluation.scores import significant

_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # which could be taken as part of a row's end
    **{"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "–": "--"},
}

Cell = str | int | float | None


class Table(NamedTuple):
    """Rows under their columns, with a title and a caption."""

    title: str
    caption: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    def as_csv(self) -> bytes:
        """A CSV file in which no name runs as a formula."""
        writer = csv.writer(text := io.StringIO())
        writer.writerows(map(_no_formula, row) for row in (self.columns, *self.rows))
        return text.getvalue().encode("utf-8-sig")  # or Excel misreads it

    def as_markdown(self) -> bytes:
        """A Markdown file in which no name is markup."""
        rows = self.columns, ["---"] * len(self.columns), *self.rows
        lines = [f"| {' | '.join(map(_no_markup, row))} |" for row in rows]
        return "\n".join([f"{self.title}. {self.caption}", "", *lines, ""]).encode()

    def as_latex(self) -> bytes:
        """A ``tabular`` for the booktabs package, in which no name is a command."""
        sides = "".join("l" if isinstance(cell, str) else "r" for cell in self.rows[0])
        head, *body = (
            f"{' & '.join(map(_no_commands, x))} \\\\" for x in (self.columns, *self.rows)
        )
        lines = [f"% {' '.join(f'{self.title}. {self.caption}'.split())}"]
        lines += [f"\\begin{{tabular}}{{{sides}}}", r"\toprule", head, r"\midrule", *body]
        return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""]).encode()

    def without_empty_columns(self) -> "Table":
        """For a reader. A program needs every column in its place."""
        kept = [n for n in range(len(self.columns)) if any(x[n] is not None for x in self.rows)]
        columns, *rows = ([row[n] for n in kept] for row in (self.columns, *self.rows))
        return Table(self.title, self.caption, [*map(str, columns)], rows)


def shown(cell: Cell) -> str:
    """A cell as text for a reader."""
    if isinstance(cell, float):
        return f"{cell:,.0f}" if abs(cell) >= 1000 else significant(cell)
    return "–" if cell is None else f"{cell:,}" if isinstance(cell, int) else cell


def _no_formula(cell: Cell) -> Cell:
    is_live = isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell)
    return f"'{cell}" if is_live else cell


def _no_markup(cell: Cell) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(shown(cell).split()))


def _no_commands(cell: Cell) -> str:
    text = " ".join(shown(cell).split()).translate(str.maketrans(_LATEX))
    return re.sub(r"(?<![\w-])-(?=\d)", "$-$", text)
