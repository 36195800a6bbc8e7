"""Write a checkpoint. Lightning's own way drafts it on another disk, and then copies it in."""

from pathlib import Path
from typing import Any

from lightning import Trainer

from pomdp_rl.core.storable import save
from pomdp_rl.data import resume


def checkpoint_path(trainer: Trainer, name: str) -> Path:
    return Path(trainer.default_root_dir, "checkpoints", name)


def save_checkpoint(trainer: Trainer, name: str, state: dict[str, Any] | None = None) -> None:
    """Every rank calls it, and the first writes. ``state`` is what an exact resume needs."""
    contents = trainer._checkpoint_connector.dump_checkpoint(weights_only=False)
    if state:
        contents[type(trainer.datamodule).__qualname__][resume.KEY] = state  # type: ignore[attr-defined]
    if trainer.is_global_zero:
        save(contents, checkpoint_path(trainer, name))
