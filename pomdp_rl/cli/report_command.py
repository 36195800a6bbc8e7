"""``report``: compare runs in one page, with its figures and tables beside it as files."""

import argparse
import sys
from pathlib import Path

from pomdp_rl.core.errors import UserError
from pomdp_rl.core.files import output_path
from pomdp_rl.experiments.report.page import write_report
from pomdp_rl.experiments.report.pooling import compare
from pomdp_rl.experiments.report.saved_run import find_runs, read_run


def run(arguments: list[str]) -> None:
    """Report on every run that can be read, and name the others."""
    parser = argparse.ArgumentParser(prog="report", description=__doc__)
    parser.add_argument("folders", nargs="+", metavar="DIR", help="Runs, or folders of runs.")
    parser.add_argument("--out", required=True, help="A .html.")
    settings = parser.parse_args(arguments)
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
    comparisons, remarks = compare(runs)
    for note in (notes := notes + remarks):
        print(note, file=sys.stderr)
    if not runs:
        raise UserError("No run could be read.")
    files = write_report(comparisons, notes, out)
    print(f"Written to {out}, with its figures and tables in {files}")
