"""``report``: compare runs in one page, with its figures and tables beside it as files."""

import argparse
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from pomdp_rl.cli.saved_run import read_run
from pomdp_rl.core.errors import UserError
from pomdp_rl.core.files import output_path
from pomdp_rl.evaluation.report import write_report
from pomdp_rl.evaluation.runs import compare

_OF_A_RUN = {"metrics.csv", "summary.json", "checkpoints"}


def run(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="report", description=__doc__)
    parser.add_argument("folders", nargs="+", metavar="DIR", help="Runs, or folders of runs.")
    parser.add_argument("--out", required=True, help="A .html.")
    settings = parser.parse_args(arguments)
    out = output_path(settings.out, ".html")

    runs, notes = [], []
    found = {x.resolve(): x for name in settings.folders for x in _run_folders(name)}
    for folder in found.values():
        try:
            runs.append(read_run(folder))
        except UserError as error:
            notes.append(f"{folder} is left out. {error}")
    comparisons, repeats = compare(runs)
    notes += [f"{x.folder} is left out. It repeats seed {x.seed} of its method." for x in repeats]
    for note in notes:
        print(note, file=sys.stderr)
    if not runs:
        raise UserError("No run could be read.")
    files = write_report(comparisons, notes, out)
    print(f"Written to {out}, with its figures and tables in {files}")


def _run_folders(name: str) -> list[Path]:
    if not (found := sorted(_walk(Path(name).expanduser()))):
        raise UserError(f"There is no run in {name}. A run's folder holds config.yaml.")
    return found


def _walk(top: Path) -> Iterator[Path]:
    for folder, children, files in os.walk(top, followlinks=True):
        is_run = "config.yaml" in files and not _OF_A_RUN.isdisjoint([*files, *children])
        if is_run:
            yield Path(folder)
        children[:] = [] if is_run else [x for x in children if not x.startswith(".")]
