"""``fit``, then ``test``, in this process, so that many short runs import torch once."""

import contextlib
import io
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path

from pomdp_rl.cli.main import main as command_line

QUIET = (
    "--evaluation.episodes 0 --wandb.mode disabled --trainer.enable_progress_bar false"
    " --checkpoint.replay false"
)


def final_scores(
    arguments: Sequence[str], seed: int, episodes: int, test_arguments: Sequence[str] = ()
) -> list[dict[str, float]]:
    """The final policy's score on each task, over fresh episodes."""
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        settings = [*arguments, *QUIET.split(), "--seed_everything", str(seed)]
        command_line(["fit", *settings, "--run_dir", folder])
        last = f"{folder}/checkpoints/last.ckpt"
        command_line(
            ["test", "--ckpt_path", last, "--evaluation.episodes", str(episodes), *test_arguments]
        )
        return [*json.loads(Path(folder, "test.json").read_text())["evaluation"].values()]
