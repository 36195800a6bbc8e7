"""Read ``metrics.csv`` as a run wrote it, or as a spreadsheet saved it again."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from pomdp_rl.core.errors import UserError

_DELIMITERS = ",;\t|"
_NUMBER = re.compile(r"[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|nan|inf)", re.IGNORECASE)
_MAY_BE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")

Row = dict[str, str]  # the cells that are not empty


class Metrics(NamedTuple):
    """Rows in the order of their steps. Numbers are written as ``float`` reads them."""

    rows: list[Row]
    columns: list[str]
    numeric_columns: list[str]  # any other holds someone's notes

    def numbers(self) -> list[dict[str, float]]:
        """The rows without their notes."""
        return [{x: float(row[x]) for x in self.numeric_columns if x in row} for row in self.rows]


def read_metrics(path: Path) -> Metrics:
    """Read the file, which has no rows if it is missing, or refuse what could be misread."""
    try:
        text = path.read_text(encoding="utf-8-sig") if path.is_file() else ""
        return _parse(text) if text.strip() else Metrics([], ["env_steps"], ["env_steps"])
    except UnicodeDecodeError as error:
        raise UserError(f"Cannot read {path}: {error.reason}. Save it as UTF-8.") from error
    except (OSError, ValueError, csv.Error) as error:
        raise UserError(f"Cannot read {path}: {error}.") from error


def _parse(text: str) -> Metrics:
    lines = text.split("\n")
    start, delimiter, columns = _header(lines)
    rows: dict[int, Row] = {}  # by line
    reader = csv.reader((f"{x}\n" for x in lines[start:]), delimiter=delimiter)
    for cells in reader:
        line = start + reader.line_num
        if len(cells) > len(columns):
            raise ValueError(f"line {line} has {len(cells)} cells, and the header {len(columns)}")
        is_torn = line == len(lines) and len(cells) < len(columns)  # by a kill
        if not is_torn:
            pairs = zip(columns, map(str.strip, cells), strict=False)
            rows[line] = {name: cell for name, cell in pairs if name and cell}

    numeric = [name for name in columns if name and _is_numeric(name, rows.values())]
    figures = [(line, x, row[x]) for line, row in rows.items() for x in numeric if x in row]
    mark = _decimal_mark([cell for *_, cell in figures], delimiter)
    for line, name, cell in figures:
        if problem := _problem(cell, mark):
            raise ValueError(f"line {line} has {cell!r} under {name}, {problem}")
        rows[line][name] = cell.replace(",", ".")

    rows = {line: row for line, row in rows.items() if not row.keys().isdisjoint(numeric)}
    for line, row in rows.items():
        if not (steps := float(row.get("env_steps", "nan"))).is_integer():
            raise ValueError(f"line {line} needs a whole number under env_steps")
        row["env_steps"] = str(int(steps))
    in_order = sorted(rows.values(), key=lambda row: int(row["env_steps"]))
    return Metrics(in_order, [*filter(None, columns)], numeric)


def _header(lines: list[str]) -> tuple[int, str, list[str]]:
    """Its line, its delimiter and its columns. Lines above it are titles."""
    for number, line in enumerate(lines, start=1):
        for delimiter in _DELIMITERS:
            columns = [x.strip() for x in next(csv.reader([line], delimiter=delimiter), [])]
            if "env_steps" in columns:
                if twice := [x for x in columns if x and columns.count(x) > 1]:
                    raise ValueError(f"it has two columns named {twice[0]}")
                return number, delimiter, columns
    raise ValueError("no line names the column env_steps")


def _is_numeric(column: str, rows: Iterable[Row]) -> bool:
    """A run's own columns must be, so that a damaged one is refused and never passed over."""
    is_ours = column == "env_steps" or re.match(r"[a-z_]+/", column) is not None
    return is_ours or all(_NUMBER.fullmatch(row[column]) for row in rows if column in row)


def _decimal_mark(cells: Iterable[str], delimiter: str) -> str | None:
    """That of the first number that leaves no doubt."""
    for cell in cells:
        is_clear = _NUMBER.fullmatch(cell) and not _MAY_BE_THOUSANDS.fullmatch(cell)
        if is_clear and (mark := re.search("[.,]", cell)):
            return mark[0]
    return "." if delimiter == "," else None


def _problem(cell: str, decimal_mark: str | None) -> str | None:
    if not _NUMBER.fullmatch(cell):
        return "which is not a plain number"
    if {".", ","} & {*cell} - {decimal_mark}:
        return "which could be read two ways. Use decimal points, and no thousands separators"
    return None
