"""``diagnose``: does this task need memory? Run again, it trains only what is left."""

from pomdp_rl.cli.many_runs import ManyRunsParser
from pomdp_rl.core.errors import UserError, require_at_least
from pomdp_rl.experiments.config.loading import split_arguments
from pomdp_rl.experiments.diagnose.diagnosis import diagnose
from pomdp_rl.experiments.diagnose.plan import plan_agents
from pomdp_rl.experiments.sweep.results import results_table
from pomdp_rl.experiments.sweep.training import train_and_tell


def run(arguments: list[str]) -> None:
    """Train agents that know more and less of the past, and say what that is worth."""
    parser = ManyRunsParser("diagnose", __doc__, seeds=range(4))
    parser.add_argument("--config", "-c", help="By default, default.yaml for fewer steps.")
    parser.add_argument("--frames", type=int, default=4, help="In the stack; %(default)s.")
    settings, others = parser.read(arguments)
    keys, out = [*split_arguments(others)], settings.out
    require_at_least(2, frames=settings.frames)
    if len(settings.seeds) < 2:
        raise UserError("An interval needs two --seeds or more.")
    if not (settings.config or "data.env" in dict(keys)):
        raise UserError("Name the task, as in: diagnose --data.env CartPole-v1 --out runs/cartpole")
    runs = plan_agents(settings.config, keys, settings.frames, settings.seeds, out)
    if any(outcome.problem for outcome in train_and_tell(runs, out, settings.machines)):
        raise SystemExit(1)
    diagnosis = diagnose([run.folder for run in runs], out)
    print(f"\n{results_table(diagnosis['returns'])}\n\n{diagnosis['summary']}\n")
    print(f"Written to {out / 'diagnosis.json'} and {out / 'report.html'}")
