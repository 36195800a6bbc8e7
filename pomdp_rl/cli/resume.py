"""Check that a run can go on from a checkpoint, and decide whether it does so in its own folder."""

from contextlib import suppress
from pathlib import Path

from pomdp_rl.algorithms.checkpoint import KEY, is_of_tasks, read_checkpoint
from pomdp_rl.cli import run_folder
from pomdp_rl.cli.experiment import Experiment
from pomdp_rl.core.errors import UserError


def prepare_resume(experiment: Experiment, path: str) -> Path | None:
    """Restore the clock. Returns the run's own folder, unless going on there would lose results."""
    contents, data = read_checkpoint(path), experiment.datamodule
    experiment.model.on_load_checkpoint(contents)
    data.load_state_dict(contents[type(data).__qualname__])
    limits = experiment.config.trainer
    for key, count in (("max_epochs", data.clock.rounds), ("max_steps", data.clock.updates)):
        if limits[key] is not None and 0 <= limits[key] <= count:
            raise UserError(f"The checkpoint has reached trainer.{key}. Raise it, or set it to -1.")

    home = run_folder.home_of(path)
    if home is None or not is_of_tasks(contents, data):
        return None
    with suppress(UserError):  # a missing or damaged one holds nothing to lose
        last = read_checkpoint(home / "checkpoints" / "last.ckpt")
        if last[KEY]["env_steps"] > data.clock.env_steps:
            return None
    return home
