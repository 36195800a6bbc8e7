"""Weights & Biases, online where there is an account and offline where there is none."""

import os
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import wandb
from lightning.pytorch.loggers import WandbLogger


@dataclass
class WandbSettings:
    """Where the run is tracked. Unset keys follow W&B's own environment variables.

    Args:
        project: By default, pomdp-rl.
        entity: The user or team.
        name: By default, the run folder's name.
        group: Groups runs in W&B.
        mode: By default online if you are logged in, and offline if not.
    """

    project: str | None = None
    entity: str | None = None
    name: str | None = None
    group: str | None = None
    mode: Literal["online", "offline", "disabled"] | None = None


@contextmanager
def track(
    settings: WandbSettings, run_dir: Path, run_id: str, config: dict[str, Any]
) -> Iterator[WandbLogger]:
    """A logger whose curves run against environment steps, finished however the run ends."""

    def start(mode: str) -> WandbLogger:
        logger = WandbLogger(
            project=settings.project or os.environ.get("WANDB_PROJECT", "pomdp-rl"),
            name=settings.name or os.environ.get("WANDB_NAME", run_dir.name),
            entity=settings.entity,
            group=settings.group,
            save_dir=run_dir,
            id=run_id,
            mode=mode,
            config=config,
            settings=wandb.Settings(console="off"),
        )
        logger.experiment.define_metric("env_steps")
        logger.experiment.define_metric("*", step_metric="env_steps")
        return logger

    def start_offline(reason: str) -> WandbLogger:
        print(
            f"W&B: {reason}, so this run is logged offline; `wandb sync` uploads it.",
            file=sys.stderr,
        )
        return start("offline")

    environment = wandb.setup().settings  # also applies WANDB_SILENT, which must come first
    mode = settings.mode or environment.mode
    try:
        if mode != "online" or wandb.login(prompt=False, verify=False):
            logger = start(mode)
        else:
            logger = start_offline("not logged in")
    except wandb.Error as error:
        wandb.teardown()  # the failed start still holds the run's id
        logger = start_offline(f"could not start online ({textwrap.shorten(str(error), 100)})")

    exit_code = 1
    try:
        yield logger
        exit_code = 0
    finally:
        logger.experiment.finish(exit_code)
