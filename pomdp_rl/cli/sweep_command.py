"""``sweep``: train configs × values × seeds. Run again, it does only what is left."""

import argparse
import sys
from collections import Counter
from pathlib import Path

from pomdp_rl.core.errors import UserError, require_at_least
from pomdp_rl.experiments.config.loading import split_arguments
from pomdp_rl.experiments.report.saved_run import is_finished
from pomdp_rl.experiments.sweep.fit import launching
from pomdp_rl.experiments.sweep.local import run_here
from pomdp_rl.experiments.sweep.plan import plan_runs, save_request
from pomdp_rl.experiments.sweep.slurm import run_on_slurm


def run(arguments: list[str]) -> None:
    """Train the runs that are left, and exit with status 1 if any fails."""
    settings, others = _parser().parse_known_args(arguments)
    require_at_least(1, jobs=settings.jobs)
    require_at_least(0, seeds=min(settings.seeds))
    slurm = dict(split_arguments([f"--slurm={settings.slurm or 'null'}"]))["slurm"]
    if settings.slurm and not isinstance(slurm, dict):
        raise UserError("--slurm takes submitit's keys, as in '{partition: gpu, time: 240}'.")
    out = Path(settings.out).expanduser().absolute()
    runs = plan_runs(settings.config, settings.vary, settings.seeds, others, out)

    if any(task.minecraft for planned in runs for task in planned.tasks()):
        if (settings.jobs or 1) > 1:
            raise UserError("Runs would end each other's missions in Minecraft. Use --jobs 1.")
        settings.jobs = 1

    outcomes, due = Counter[str](), {}

    def announce(folder: Path, outcome: str, problem: str | None = None) -> None:
        outcomes[outcome] += 1
        print(f"[{outcomes.total()}/{len(runs)}] {folder.relative_to(out)}: {outcome}", flush=True)
        if problem:
            print(f"    {problem}", file=sys.stderr, flush=True)

    for planned in runs:
        if problem := save_request(planned):
            announce(planned.folder, "failed", problem)
        elif is_finished(planned.folder, planned.config):
            announce(planned.folder, "skipped")
        else:
            due[planned.folder] = planned.config
    if due:
        print(f"Training {len(due)} of {len(runs)} runs. Each has a .log beside it.", flush=True)
        if settings.slurm:
            results = run_on_slurm([*due], out, settings.jobs, slurm)
        else:
            results = run_here(due, [x.config for x in runs], settings.jobs, settings.gpus)
        with launching():
            for folder, problem in results:
                announce(folder, "failed" if problem else "finished", problem)
    print(f"{', '.join(f'{count} {outcome}' for outcome, count in outcomes.items())}, in {out}")
    if outcomes["failed"]:
        raise SystemExit(1)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="sweep",
        description=__doc__,
        epilog="Any other --KEY VALUE is given to every fit.",
        allow_abbrev=False,
    )
    parser.add_argument("--config", "-c", action="extend", nargs="+", required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--out", required=True, help="The folder for the runs.")
    parser.add_argument(
        "--vary",
        action="append",
        nargs="+",
        default=[],
        metavar=("KEY", "VALUE"),
        help="A key of fit, and its values. Several are crossed.",
    )
    parser.add_argument("--jobs", type=int, help="Runs at once; here, one a core or GPU.")
    parser.add_argument("--gpus", nargs="+", default=[], help="Those to use; by default, all.")
    parser.add_argument("--slurm", help="Submit to SLURM, with keys such as '{time: 240}'.")
    return parser
