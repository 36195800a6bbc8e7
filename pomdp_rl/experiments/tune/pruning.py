"""End a trial early that lags behind the others."""

from pathlib import Path
from typing import Any

from lightning import Callback, Trainer

from pomdp_rl.data.datamodule import datamodule_of
from pomdp_rl.experiments.tune.trials import PRUNED, Trial, read_trials, study_of

LOOK_EVERY = 0.02  # of the run, since each look reads all of its metrics


class Pruning(Callback):
    """Stops a run whose best evaluation is below the median of the finished trials beside it.

    It works in the trial's own process, so a search on SLURM needs nobody to watch it.
    """

    def __init__(self) -> None:
        self._evaluations, self._looked_at = 0, 0.0

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        data, folder = datamodule_of(trainer), Path(trainer.default_root_dir)
        is_judged = trainer.is_global_zero and not data.clock.finished
        lags = is_judged and self._lags(folder, data.clock.progress)
        if lags:
            (folder / PRUNED).touch()
        trainer.should_stop |= data.ranks.each(lags)[0]

    def _lags(self, folder: Path, progress: float) -> bool:
        if progress < self._looked_at + LOOK_EVERY:
            return False
        self._looked_at, own = progress, Trial(folder, {})
        if len(evaluations := own.evaluations()) == self._evaluations:
            return False
        self._evaluations = len(evaluations)
        study = study_of([x for x in read_trials(folder.parent) if x.state == "finished"], {})
        return study.pruner.prune(study, own.frozen({}))
