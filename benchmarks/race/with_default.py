"""Our side: default.yaml, with only the environment and the seed set."""

import argparse

from lightning import Callback, Trainer

from benchmarks.bare_trainer import bare_trainer
from benchmarks.race.finish import Finish, side_parser
from pomdp_rl.experiments.config.loading import load_config
from pomdp_rl.experiments.experiment import Experiment
from pomdp_rl.experiments.process import own_process


class Judge(Callback):
    def __init__(self, given: argparse.Namespace) -> None:
        self._given = given

    def on_fit_start(self, *_: object) -> None:
        self._finish = Finish(self._given)

    def on_train_epoch_end(self, trainer: Trainer, _: object) -> None:
        data = trainer.datamodule
        returns = [episode.total_reward for episode in data.round_episodes]
        trainer.should_stop = self._finish.is_over(data.clock.env_steps, returns)


def main() -> None:
    given = side_parser(__doc__).parse_args()
    keys = {"data.env": f"popgym-{given.task}-v0", "seed_everything": given.seed}
    with own_process():
        experiment = Experiment(load_config(["default"], keys.items()))
        bare_trainer(Judge(given)).fit(experiment.model, datamodule=experiment.datamodule)


if __name__ == "__main__":
    main()
