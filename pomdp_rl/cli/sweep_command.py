"""``sweep``: train configs × values × seeds. Run again, it does only what is left."""

from collections import Counter

from pomdp_rl.cli.many_runs import ManyRunsParser
from pomdp_rl.experiments.sweep.plan import plan_runs
from pomdp_rl.experiments.sweep.results import final_returns, results_table
from pomdp_rl.experiments.sweep.training import train_and_tell


def run(arguments: list[str]) -> None:
    """Train the runs that are left, and exit with status 1 if any fails."""
    parser = ManyRunsParser("sweep", __doc__, seeds=range(3))
    parser.add_argument("--config", "-c", action="extend", nargs="+", required=True)
    parser.add_argument(
        "--vary",
        action="append",
        nargs="+",
        default=[],
        metavar=("KEY", "VALUE"),
        help="A key of fit, and its values. Several are crossed.",
    )
    settings, others = parser.read(arguments)
    runs = plan_runs(settings.config, settings.vary, settings.seeds, others, settings.out)
    outcomes = train_and_tell(runs, settings.out, settings.machines)
    failed = {x.folder for x in outcomes if x.problem}
    if returns := final_returns(run.folder for run in runs if run.folder not in failed):
        print(f"\n{results_table(returns)}\n")
    counts = Counter(x.state for x in outcomes)
    print(f"{', '.join(f'{n} {state}' for state, n in counts.items())}, in {settings.out}")
    if failed:
        raise SystemExit(1)
