"""What each node runs under torchrun: ``fit`` twice, at the price of one start."""

from pathlib import Path

import numpy as np
import torch
from lightning import Callback

from pomdp_rl.cli.main import main
from tests.support import toy_envs  # noqa: F401  (registers them)
from tests.support.training import weights

SHARED = """\
total_steps: 3072
data: {env: Recall-v0, num_envs: 16, batch_size: 64, steps_per_round: 256}
trainer: {accelerator: cpu, num_nodes: 2, enable_progress_bar: false, callbacks: [__main__.Witness]}
wandb: {mode: disabled}
"""
SMALL = "hidden_sizes: [16], learning_rate: 0.02"
ON_POLICY = f"{SMALL}, rollout_steps: 4, normalise_advantages: true"
CONFIGS = {
    "ARM": SMALL,
    "TRPO": f"{ON_POLICY}, max_kl: 0.05, value_epochs: 1, cg_iterations: 3",
}


class Witness(Callback):
    def on_train_end(self, trainer, algorithm):
        replay = trainer.datamodule.stream.replay
        cues = replay.read("vector", np.arange(replay.oldest, replay.written))
        name = f"{type(algorithm).__name__}_{trainer.global_rank}.pt"
        torch.save({"weights": weights(trainer), "cues": cues}, name)


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo")
    folder = Path(f"node_{torch.distributed.get_rank()}")
    folder.mkdir()
    for name, arguments in CONFIGS.items():
        config = folder / f"{name}.yaml"
        config.write_text(f"{SHARED}model: {{class_path: {name}, {arguments}}}")
        updates = ["--data.updates_per_round", "4"] if name == "ARM" else []
        main(["fit", "--config", str(config), *updates])
    torch.distributed.destroy_process_group()
