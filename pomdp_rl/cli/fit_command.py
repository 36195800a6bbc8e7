"""``fit``: train an agent, or resume a run."""

from pathlib import Path

from pomdp_rl.checkpoints.format import read_checkpoint
from pomdp_rl.core.errors import UserError
from pomdp_rl.evaluation.scores import score_table
from pomdp_rl.experiments import run_folder
from pomdp_rl.experiments.config.loading import BUNDLED, Config, load_config, split_arguments
from pomdp_rl.experiments.experiment import Experiment
from pomdp_rl.experiments.train import FinishedRun, train


def run(arguments: list[str]) -> None:
    """Train the config that the arguments give, and print its scores and folder."""
    for position, argument in enumerate(arguments):
        if argument in ("-h", "--help") or argument.partition("=")[0].endswith(".help"):
            Experiment({}, help_request=arguments[position : position + 2])
    config, name = _read_config([x for x in arguments if x != "--print_config"])
    if "--print_config" in arguments:
        print(run_folder.config_text(Experiment(config).resolved_config()), end="")
    elif finished := train(config, name):
        _print_result(finished)


def _read_config(arguments: list[str]) -> tuple[Config, str]:
    pairs = list(split_arguments(["--config" if x == "-c" else x for x in arguments]))
    names = [value for key, value in pairs if key == "config"]
    if not names and (checkpoint := dict(pairs).get("ckpt_path")):
        read_checkpoint(checkpoint)  # so that a wrong path is blamed, and not the config beside it
        saved = run_folder.folder_of(checkpoint) / "config.yaml"
        names = [str(saved)] if saved.is_file() else []
    if not names and "data.env" in dict(pairs):
        names = [str(BUNDLED["default.yaml"])]
    if not names:
        raise UserError(
            "Name an environment or a config, as in: fit --data.env CartPole-v1, or "
            "fit --config arm_minecraft_quick.yaml"
        )
    config = load_config(names, [(key, value) for key, value in pairs if key != "config"])
    return config, Path(names[-1]).stem


def _print_result(finished: FinishedRun) -> None:
    folder, summary = finished
    if milestones := {
        f"{result['milestone']:,} episodes (saved at {result['episodes']:,}), {task}": figures
        for result in summary["milestones"]
        for task, figures in result["evaluation"].items()
    }:
        print(f"\n{score_table(milestones, 'checkpoint')}")
    if summary["evaluation"]:
        print(f"\n{score_table(summary['evaluation'])}\n")
    print(f"Run folder: {folder}\nPolicy:     {folder / 'checkpoints' / 'last.ckpt'}")
