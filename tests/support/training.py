"""Short runs on a plain Lightning trainer."""

import torch
from lightning import Trainer
from lightning.pytorch.loggers import Logger

from pomdp_rl.algorithms import ARM, DQN, FQI, Algorithm
from pomdp_rl.data import EnvDataModule


class Rows(Logger):
    name = version = None

    def __init__(self):
        super().__init__()
        self.rows = []

    def log_hyperparams(self, *_):
        pass

    def log_metrics(self, metrics, step=None):
        self.rows.append(dict(metrics))

    def column(self, key):
        return [row[key] for row in self.rows if key in row]


def fit(env, total_steps, model=None, callbacks=(), seed=0, ckpt_path=None, trainer=None, **data):
    """Train ARM, with ``model`` as its arguments or itself, and return the trainer."""
    torch.manual_seed(seed)
    if not isinstance(model, Algorithm):
        model = ARM(**{"hidden_sizes": [32], "learning_rate": 0.01, **(model or {})})
    updates = 4 if isinstance(model, ARM | FQI) else None
    data = {"num_envs": 4, "steps_per_round": 64, "updates_per_round": updates, **data}
    settings = {"accelerator": "cpu", "max_epochs": -1, "logger": Rows(), **(trainer or {})}
    trainer = Trainer(
        callbacks=list(callbacks),
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        **settings,
    )
    trainer.fit(model, datamodule=EnvDataModule(env, total_steps, **data), ckpt_path=ckpt_path)
    return trainer


def weights(trainer):
    return torch.cat([x.detach().flatten() for x in trainer.lightning_module.parameters()])


def small_dqn(**arguments):
    defaults = {"hidden_sizes": [32], "learning_rate": 0.01, "tau": 0.1, "warmup_steps": 32}
    return DQN(**{**defaults, "epsilon_steps": 2000, **arguments})
