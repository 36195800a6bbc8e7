"""Where a run keeps its files."""

import json
import secrets
from datetime import datetime
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from pomdp_rl.core.errors import UserError
from pomdp_rl.envs.tasks import Task

_LIBRARIES = (
    "pomdp-rl",
    "torch",
    "lightning",
    "torchrl",
    "tensordict",
    "gymnasium",
    "numba",
    "numpy",
)


def folder_of(checkpoint: str | Path) -> Path:
    """The run folder that holds a checkpoint; for one that was moved out, the folder it is in."""
    folder = Path(checkpoint).absolute().parent
    return folder.parent if folder.name == "checkpoints" else folder


def choose_folder(run_dir: str | None, checkpoint: str | None, config_name: str) -> Path:
    """A resumed run's own folder unless told otherwise, and never that of another run."""
    home = folder_of(checkpoint) if checkpoint else None
    stays = home and (run_dir is None or Path(run_dir).expanduser().resolve() == home.resolve())
    if home and stays and (home / "config.yaml").is_file():
        return home
    if run_dir is None:
        stamp = datetime.now().strftime("%Y%m%d-%H%M%S")
        return Path("runs", f"{Path(config_name).stem}-{stamp}-{secrets.token_hex(2)}")
    folder = Path(run_dir).expanduser()
    if any((folder / name).exists() for name in ("config.yaml", "metrics.csv", "checkpoints")):
        raise UserError(
            f"{folder} already holds a run. Choose another run_dir, or resume that run with "
            f"--ckpt_path {folder / 'checkpoints/last.ckpt'}."
        )
    return folder


def config_text(config: dict[str, Any]) -> str:
    text = OmegaConf.to_yaml(config)
    return text.replace("${", "\\${")  # the config is resolved, so what is left is plain text


def write_config(folder: Path, config: dict[str, Any]) -> None:
    _write(folder / "config.yaml", config_text(config))


def run_id(folder: Path) -> str:
    """The folder's W&B run, so that a resume goes on in it."""
    path = folder / "wandb" / "run_id"
    if not path.is_file():
        _write(path, secrets.token_hex(6))
    return path.read_text(encoding="utf-8").strip()


def write_report(path: Path, algorithm: object, task: Task, **figures: Any) -> None:
    """Write figures as JSON, with what produced them."""
    with task.make() as env:
        backend = env.metadata.get("backend", "gymnasium")
    versions = {name: found.version for name in _LIBRARIES for found in distributions(name=name)}
    origin = {"algorithm": type(algorithm).__name__, "env": task.env, "backend": backend}
    _write(path, json.dumps({**origin, **figures, "versions": versions}, indent=2) + "\n")


def _write(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from error
