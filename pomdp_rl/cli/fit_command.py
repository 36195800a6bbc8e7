"""``fit``: train an agent, or resume a run."""

import signal
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from lightning.pytorch.utilities.exceptions import SIGTERMException

from pomdp_rl.algorithms.checkpoint import read_checkpoint
from pomdp_rl.cli import run_folder
from pomdp_rl.cli.config import load_config, split_arguments
from pomdp_rl.cli.experiment import Experiment
from pomdp_rl.cli.metrics_csv import MetricsCsv
from pomdp_rl.cli.resume import prepare_resume
from pomdp_rl.cli.tracking import track
from pomdp_rl.core.errors import UserError
from pomdp_rl.evaluation.scores import score_table


def run(arguments: list[str]) -> None:
    started = time.monotonic()
    for position, argument in enumerate(arguments):
        if argument in ("-h", "--help") or argument.partition("=")[0].endswith(".help"):
            Experiment(arguments[position : position + 2])  # prints the help, and exits
    experiment, config_name = _read_experiment([x for x in arguments if x != "--print_config"])
    config = experiment.resolved_config()
    if "--print_config" in arguments:
        print(run_folder.config_text(config), end="")
        return

    # Whatever can be refused is refused before anything is written.
    algorithm, data, settings = experiment.model, experiment.datamodule, experiment.config
    algorithm.build(data.spec)
    algorithm.make_stream(data)
    checkpoint = settings.ckpt_path and str(Path(settings.ckpt_path).expanduser())
    home = prepare_resume(experiment, checkpoint) if checkpoint else None
    folder = run_folder.choose_folder(settings.run_dir, home, config_name)
    trainer = experiment.make_trainer(str(folder))
    algorithm.refuse_rivals(trainer.callbacks)  # type: ignore[attr-defined]
    first_step, earlier_updates = data.clock.env_steps, data.clock.updates
    trainer.loggers = [*trainer.loggers, MetricsCsv(folder / "metrics.csv", first_step)]

    run_folder.write_config(folder, config, first_step)
    if checkpoint:
        print(
            f"Resuming at step {first_step:,} in {folder}. "
            "Episodes, random streams and any replay start afresh.",
            file=sys.stderr,
        )
    with ExitStack() as stack:
        if settings.trainer.logger in (None, True) and settings.wandb.mode != "disabled":
            tracker = track(experiment.config_init.wandb, folder, run_folder.run_id(folder), config)
            trainer.loggers = [stack.enter_context(tracker), *trainer.loggers]
        try:
            trainer.fit(algorithm, datamodule=data, ckpt_path=checkpoint, weights_only=True)
        except SIGTERMException:  # it would exit with 0, which a scheduler reads as finished
            raise SystemExit(128 + signal.SIGTERM) from None
    if data.clock.env_steps == first_step:
        raise UserError("A limit such as trainer.max_time left no step to train. Raise it.")
    if data.clock.updates == earlier_updates:
        print("Nothing was learned: the run ended within model.warmup_steps.", file=sys.stderr)

    scores = experiment.evaluation.scores
    run_folder.write_report(
        folder / "summary.json",
        algorithm,
        data.tasks[0],
        seed=data.seed,
        env_steps=data.clock.env_steps,
        episodes=data.clock.episodes,
        updates=data.clock.updates,
        wall_seconds=round(time.monotonic() - started, 1),
        evaluation=scores,
        milestones=experiment.milestones.results,
    )
    if rows := {
        f"{result['milestone']:,} episodes (saved at {result['episodes']:,}), {task}": figures
        for result in experiment.milestones.results
        for task, figures in result["evaluation"].items()
    }:
        print(f"\n{score_table(rows, 'checkpoint')}")
    if scores:
        print(f"\n{score_table(scores)}\n")
    print(f"Run folder: {folder}\nPolicy:     {folder / 'checkpoints' / 'last.ckpt'}")


def _read_experiment(arguments: list[str]) -> tuple[Experiment, str]:
    pairs = list(split_arguments(["--config" if x == "-c" else x for x in arguments]))
    names = [value for key, value in pairs if key == "config"]
    if not names and (checkpoint := dict(pairs).get("ckpt_path")):
        read_checkpoint(checkpoint)  # so that a wrong path is blamed, and not the config beside it
        saved = run_folder.folder_of(checkpoint) / "config.yaml"
        names = [str(saved)] if saved.is_file() else []
    if not names:
        raise UserError("Name a config, as in: fit --config arm_minecraft_quick.yaml")
    config = load_config(names, [(key, value) for key, value in pairs if key != "config"])
    return Experiment(config), names[-1]
