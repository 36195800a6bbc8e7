"""The part of a checkpoint that lets it be opened without its config.

It sits under the key ``pomdp_rl`` of Lightning's file, and holds only types that load with
``weights_only=True``. Bundled classes go by bare name, so moving one breaks no checkpoint.
"""

import pkgutil
from dataclasses import asdict, fields, is_dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from pomdp_rl.algorithms.stored_spaces import restored_space, stored_space
from pomdp_rl.core.errors import UserError
from pomdp_rl.core.spec import AgentSpec
from pomdp_rl.core.storable import plain
from pomdp_rl.data import resume
from pomdp_rl.data.datamodule import EnvDataModule
from pomdp_rl.networks import Encoder, Memory

if TYPE_CHECKING:
    from pomdp_rl.algorithms.base import Algorithm

KEY = "pomdp_rl"
FORMAT_VERSION = 3
_GIVE_WEIGHTS_MEANING = (
    "advantage_head",
    "centre_pixels",
    "frame_padding",
    "greyscale",
    "heads",
    "image_layout",
    "span",
)
_SPACES = "observation_space", "action_space"


def describe(contents: dict[str, Any], algorithm: "Algorithm", data: EnvDataModule) -> None:
    for key in (algorithm.CHECKPOINT_HYPER_PARAMS_KEY, algorithm.CHECKPOINT_HYPER_PARAMS_NAME):
        contents.pop(key, None)  # Lightning's copy would pickle the encoder
    arguments = {name: _stored_argument(value) for name, value in algorithm.hparams.items()}
    settings = {
        "algorithm": _stable_name(algorithm),
        "arguments": arguments,
        **data.task_settings,
        "seed": data.seed,
        "env_steps": data.clock.env_steps,
    }
    contents[KEY] = {
        "format_version": FORMAT_VERSION,
        "spec": _stored_spec(algorithm.spec),
        **plain(settings),
    }


def read_checkpoint(path: str | Path) -> dict[str, Any]:
    path = Path(path).expanduser()
    if not path.is_file():
        raise UserError(f"There is no checkpoint at {path}. Runs keep theirs in checkpoints/.")
    try:
        contents = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # damage shows as any of a dozen kinds, depending on where it lies
        raise UserError(
            f"{path} is damaged or is not a checkpoint. Try the run's other one."
        ) from error
    _description(contents, str(path))
    return contents


def restore_algorithm(contents: dict[str, Any]) -> "Algorithm":
    description = contents[KEY]
    arguments = {name: _restored_argument(x) for name, x in description["arguments"].items()}
    algorithm = _named_class(description["algorithm"], "pomdp_rl.algorithms")(**arguments)
    with torch.random.fork_rng(devices=[]):  # loading must not move the caller's random stream
        algorithm.build(_restored_spec(description["spec"]))
    algorithm.load_state_dict(contents["state_dict"])
    return algorithm.eval()


def require_resumable(contents: dict[str, Any], algorithm: "Algorithm") -> None:
    description = _description(contents, "The file")
    spec = _restored_spec(description["spec"])
    saved = {name: getattr(x, "shape", None) for name, x in contents["state_dict"].items()}
    built = {name: getattr(x, "shape", None) for name, x in algorithm.state_dict().items()}
    if saved != built or spec.action_space != algorithm.spec.action_space:
        raise UserError(
            "The checkpoint's networks are not those that the config builds. "
            "Resume with the config.yaml in its run folder."
        )
    was = description["spec"] | description["arguments"]
    now = {**_stored_spec(algorithm.spec), **algorithm.hparams}
    was |= (was.get("memory") or {}).get("arguments", {})
    now |= asdict(memory) if (memory := now.get("memory")) else {}
    for name in _GIVE_WEIGHTS_MEANING:
        if was.get(name) != now.get(name):
            raise UserError(f"The checkpoint's weights need {name} to stay {was.get(name)}.")


def start_at_a_round(contents: dict[str, Any], data: EnvDataModule) -> None:
    """Have Lightning begin an epoch. In mid-epoch it would skip the hooks that set a round up."""
    clock, loop = contents.get(type(data).__qualname__), contents["loops"]["fit_loop"]
    if clock is None:
        return
    rounds = clock["rounds"] - bool(resume.open_round(clock.get(resume.KEY)))
    epochs, batches = loop["epoch_progress"], loop["epoch_loop.batch_progress"]
    for progress, total, current in (epochs, rounds, rounds), (batches, clock["updates"], 0):
        progress["total"] = dict.fromkeys(progress["total"], total)
        progress["current"] = dict.fromkeys(progress["current"], current)
    batches["is_last_batch"] = False


def is_of_tasks(contents: dict[str, Any], data: EnvDataModule) -> bool:
    now, was = map(resume.the_task_alone, (data.task_settings, contents[KEY]))
    return now.items() <= was.items()


def _description(contents: Any, source: str) -> dict[str, Any]:
    if not isinstance(contents, dict) or KEY not in contents:
        raise UserError(f"{source} is not a pomdp-rl checkpoint.")
    if (version := contents[KEY]["format_version"]) > FORMAT_VERSION:
        raise UserError(
            f"{source} has format {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade pomdp-rl."
        )
    contents[KEY].setdefault("wrappers", [])  # format 1 had none
    return contents[KEY]


def _stable_name(instance: object) -> str:
    cls = type(instance)
    bundled = cls.__module__.startswith("pomdp_rl.")
    return cls.__name__ if bundled else f"{cls.__module__}:{cls.__qualname__}"


def _named_class(name: str, package: str) -> Any:
    from pomdp_rl.algorithms.base import Algorithm

    try:
        cls = pkgutil.resolve_name(name) if ":" in name else getattr(import_module(package), name)
    except (ImportError, AttributeError) as error:
        raise UserError(
            f"The checkpoint needs the class {name}, which cannot be imported."
        ) from error
    if not (isinstance(cls, type) and issubclass(cls, Algorithm | Encoder | Memory)):
        raise UserError(f"The checkpoint names {name}, which is no algorithm, encoder or memory.")
    return cls


def _stored_argument(value: Any) -> Any:
    if not isinstance(value, Encoder | Memory):
        return value
    if not is_dataclass(value):
        raise UserError(
            f"Make {type(value).__name__} a dataclass, so that checkpoints can hold it."
        )
    return {"class": _stable_name(value), "arguments": asdict(value)}


def _restored_argument(value: Any) -> Any:
    if isinstance(value, dict) and "class" in value:
        return _named_class(value["class"], "pomdp_rl.networks")(**value["arguments"])
    return value


def _stored_spec(spec: AgentSpec) -> dict[str, Any]:
    settings = {field.name: getattr(spec, field.name) for field in fields(spec)}
    return settings | {name: stored_space(settings[name]) for name in _SPACES}


def _restored_spec(stored: dict[str, Any]) -> AgentSpec:
    restored: dict[str, Any] = {name: restored_space(stored[name]) for name in _SPACES}
    return AgentSpec(**stored | restored)
