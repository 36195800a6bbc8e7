"""``report``: compare runs in one page, with its figures and tables beside it as files."""

import argparse
import math
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from pomdp_rl.core.errors import UserError, did_you_mean, nearest
from pomdp_rl.core.files import output_path
from pomdp_rl.experiments.report.page import Extras, write_report
from pomdp_rl.experiments.report.pooling import compare, relabelled
from pomdp_rl.experiments.report.saved_run import Run, find_runs, read_run


def run(arguments: list[str]) -> None:
    """Report on every run that can be read, and name the others."""
    parser = argparse.ArgumentParser(prog="report", description=__doc__)
    parser.add_argument("folders", nargs="+", metavar="DIR", help="Runs, or folders of runs.")
    parser.add_argument("--out", required=True, help="A .html.")
    pairs: Any = {"action": "append", "nargs": 2, "default": []}
    parser.add_argument("--label", **pairs, metavar=("METHOD", "TEXT"), help="Rename a method.")
    parser.add_argument("--reference", **pairs, metavar=("TEXT", "VALUE"), help="Draw a line.")
    parser.add_argument(
        "--metric",
        action="extend",
        nargs="+",
        default=[],
        help="Also plot a column of metrics.csv, or a key of data.info_metrics.",
    )
    parser.add_argument(
        "--across_wrappers",
        action="store_true",
        help="Set runs that differ only in data.wrappers side by side.",
    )
    settings = parser.parse_args(arguments)
    references = {text: _height(value) for text, value in settings.reference}
    out = output_path(settings.out, ".html")

    folders: dict[Path, Path] = {}  # by where they lead, so that none is read twice
    for name in settings.folders:
        if not (found := sorted(find_runs(Path(name).expanduser()))):
            raise UserError(f"There is no run in {name}. A run's folder holds config.yaml.")
        folders |= {x.resolve(): x for x in found}
    runs, notes = [], []
    for folder in folders.values():
        try:
            runs.append(read_run(folder))
        except UserError as error:
            notes.append(f"{folder} is left out. {error}")
    comparisons, remarks = compare(runs, settings.across_wrappers)
    for note in (notes := notes + remarks):
        print(note, file=sys.stderr)
    if not runs:
        raise UserError("No run could be read.")
    extras = Extras(references, [x for name in settings.metric for x in _columns(name, runs)])
    files = write_report(relabelled(comparisons, dict(settings.label)), notes, out, extras)
    print(f"Written to {out}, with its figures and tables in {files}")


def _height(text: str) -> float:
    with suppress(ValueError):
        if math.isfinite(height := float(text)):
            return height
    raise UserError(f"--reference takes a text and then a number, not {text!r}.")


def _columns(name: str, runs: list[Run]) -> list[str]:
    logged = dict.fromkeys(column for run in runs for row in run.metrics for column in row)
    ends = f"/{name}", f"/{name}_mean"
    if found := [name] if name in logged else [x for x in logged if x.endswith(ends)]:
        return found
    advice = did_you_mean(nearest(name, logged)) or f" They have {', '.join(logged)}."
    raise UserError(f"No run has logged {name!r}.{advice}")
