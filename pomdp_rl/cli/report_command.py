"""``report``: compare runs in one page, with its figures and tables beside it as files."""

import argparse
import os
import sys
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from pomdp_rl.core.errors import UserError
from pomdp_rl.core.files import output_path
from pomdp_rl.experiments.report.page import write_report
from pomdp_rl.experiments.report.runs import compare
from pomdp_rl.experiments.report.saved_run import read_run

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
    comparisons, remarks = compare(runs)
    notes += remarks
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
    """Each folder once, and by its own name sooner than by a link's."""
    tops, seen = deque([top]), set()
    while tops:
        for name, children, files in os.walk(tops.popleft()):
            folder = Path(name)
            is_new = (real := folder.resolve()) not in seen
            seen.add(real)
            is_run = "config.yaml" in files and not _OF_A_RUN.isdisjoint([*files, *children])
            if is_new and is_run:
                yield folder
            children[:] = sorted(x for x in children if is_new and not is_run and x[0] != ".")
            links = (folder / x for x in children if (folder / x).is_symlink())
            # One that leads back up would bring in all that lies beside the folder given.
            tops += (x for x in links if not real.is_relative_to(x.resolve()))
