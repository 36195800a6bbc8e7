"""A search's trials. Their files are all of its state, so it can be killed at any moment."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial, TrialState, create_trial

from pomdp_rl.core.files import write_whole
from pomdp_rl.experiments.report.metrics_reader import read_metrics

RANDOM_TRIALS = 6  # before TPE takes over
UNPRUNED_TRIALS, UNPRUNED_EVALUATIONS = 4, 2
PRUNED = "pruned"  # a file in a trial's folder

optuna.logging.set_verbosity(optuna.logging.WARNING)


@dataclass
class Trial:
    """One run of a search, as the ``.json`` beside its folder has it."""

    folder: Path
    params: dict[str, Any]
    state: str = "running"  # and then finished, pruned or failed
    final_return: float | None = None
    problem: str | None = None

    def save(self) -> None:
        """Write its file."""
        record = {key: x for key, x in asdict(self).items() if key != "folder"}
        write_whole(self.folder.with_suffix(".json"), json.dumps(record, indent=2).encode())

    def evaluations(self) -> dict[int, float]:
        """Its mean returns so far, counted from 0."""
        rows = read_metrics(self.folder / "metrics.csv").numbers()
        return dict(enumerate(x[key] for x in rows if (key := "evaluation/return_mean") in x))

    def frozen(self, distributions: dict[str, BaseDistribution]) -> FrozenTrial:
        """For Optuna. One that failed counts as pruned at once, so that TPE avoids its like."""
        states = {"running": TrialState.RUNNING, "finished": TrialState.COMPLETE}
        return create_trial(
            state=states.get(self.state, TrialState.PRUNED),
            value=self.final_return if self.state == "finished" else None,
            params={key: self.params[key] for key in distributions},
            distributions=distributions,
            intermediate_values={} if self.problem else self.evaluations(),
        )


def read_trials(folder: Path) -> list[Trial]:
    """Those in a folder, in order."""
    paths = sorted(folder.glob("trial_*.json"), key=lambda path: (len(path.name), path.name))
    return [Trial(path.with_suffix(""), **json.loads(path.read_bytes())) for path in paths]


def study_of(
    trials: Iterable[Trial], distributions: dict[str, BaseDistribution], seed: int = 0
) -> optuna.Study:
    """A study in memory that knows these trials."""
    study = optuna.create_study(
        direction="maximize",
        sampler=optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed),
        pruner=optuna.pruners.MedianPruner(UNPRUNED_TRIALS, UNPRUNED_EVALUATIONS - 1),
    )
    study.add_trials([trial.frozen(distributions) for trial in trials])
    return study
