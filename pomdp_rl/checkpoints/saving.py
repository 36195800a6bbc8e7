"""Write a checkpoint. Lightning's own way drafts it on another disk, and then copies it in."""

from itertools import count
from pathlib import Path
from typing import Any

from lightning import Trainer

from pomdp_rl.checkpoints import resume
from pomdp_rl.checkpoints.replay_files import FOLDER
from pomdp_rl.core.files import writing
from pomdp_rl.core.storable import save


def checkpoint_path(trainer: Trainer, name: str) -> Path:
    return Path(trainer.default_root_dir, "checkpoints", name)


def save_checkpoint(trainer: Trainer, name: str, state: dict[str, Any] | None = None) -> None:
    """Every rank calls it, and the first writes. ``state`` is what an exact resume needs."""
    contents = trainer._checkpoint_connector.dump_checkpoint(weights_only=False)
    if state:
        contents[type(trainer.datamodule).__qualname__][resume.KEY] = state  # type: ignore[attr-defined]
    if trainer.is_global_zero:
        save(contents, checkpoint_path(trainer, name))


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
