"""Write a checkpoint. Lightning's own way drafts it on another disk, and then copies it in."""

from itertools import count
from pathlib import Path
from typing import Any

from lightning import Trainer
from lightning.pytorch.plugins import TorchCheckpointIO

from pomdp_rl.checkpoints.replay_files import FOLDER
from pomdp_rl.core.files import writing
from pomdp_rl.core.storable import save


def checkpoint_path(trainer: Trainer, name: str) -> Path:
    """Where a run keeps the checkpoint of this name."""
    return Path(trainer.default_root_dir, "checkpoints", name)


def save_checkpoint(trainer: Trainer, name: str, more: dict[str, Any] | None = None) -> None:
    """Every rank calls it, and the first writes. ``more`` joins the data module's part."""
    strategy, owner = trainer.strategy, type(trainer.datamodule).__qualname__  # type: ignore[attr-defined]
    own_io, strategy.checkpoint_io = strategy.checkpoint_io, _WholeFiles()
    try:
        trainer.save_checkpoint(checkpoint_path(trainer, name), False, {owner: more or {}})
    finally:
        strategy.checkpoint_io = own_io


class _WholeFiles(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: Any, path: Any, storage_options: Any = None) -> None:
        save(checkpoint | {k: checkpoint[k] | x for k, x in storage_options.items()}, Path(path))


def set_aside(last: Path, source: Path) -> None:
    """Move what a new ``last.ckpt`` would cost an earlier run to ``earlier_N/`` beside it.

    Args:
        source: The checkpoint that this run starts from. Those of its own run stay in place.
    """
    folder = last.parent
    paths = [last] if source.parent == folder.resolve() else [*folder.glob("*.ckpt")]
    if last.exists():
        earlier = next(x for n in count(1) if not (x := folder / f"earlier_{n}").exists())
        with writing(earlier / last.name):
            for path in *paths, *folder.glob(FOLDER):
                path.rename(earlier / path.name)
