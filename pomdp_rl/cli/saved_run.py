"""Read a run folder, finished or not, without torch."""

import inspect
import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import load_env_creator

from pomdp_rl.cli.config import Config, load_config
from pomdp_rl.cli.metrics_reader import read_metrics
from pomdp_rl.core.errors import UserError
from pomdp_rl.envs.malmo.instances import CONNECTION_KEYS
from pomdp_rl.evaluation.runs import Run

_NO_PART_OF_LEARNING = (
    *("seed_everything", "data.seed", "run_dir", "wandb.", "checkpoint.", "compile"),
    *("evaluation.every_steps", "evaluation.episodes", "evaluation.videos", "measurements."),
    *("trainer.accelerator", "trainer.enable_", "trainer.logger", "trainer.max_", "trainer.strat"),
    *(f"data.env_kwargs.{key}" for key in CONNECTION_KEYS),
)
_TASK = "data.env", "data.wrappers", "curriculum.levels", "evaluation.max_episode_steps"
# Earlier releases lack these keys, and ran as these values do.
_LATER_KEYS: Config = {
    "data": {"num_workers": 0, "reward_sign": False, "terminal_on_life_loss": False},
    "curriculum": {"teacher_epsilon": 0.1, "teacher_episodes": 20},
}
_LATER_ARM_KEYS = {"sequence_length": 16, "relative_bonus": False}


def saved_config(folder: Path) -> Config:
    """A run's config, with every key that a run of today would have written."""
    config = load_config([str(folder.absolute() / "config.yaml")])
    model = config.get("model")
    is_arm = isinstance(model, dict) and "advantage_head" in model  # subclasses have other names
    later = _LATER_KEYS | ({"model": _LATER_ARM_KEYS} if is_arm else {})
    return config | {name: keys | config[name] for name, keys in later.items() if config.get(name)}


def learning_settings(config: Config) -> dict[str, Any]:
    """By dotted key, those that the seeds of one method share."""
    settings = dict(_flattened(config, ""))
    return {key: x for key, x in settings.items() if not key.startswith(_NO_PART_OF_LEARNING)}


def kept_missions(folder: Path) -> list[str]:
    return sorted(path.name for path in folder.glob("missions/*.xml"))


def is_finished(folder: Path, config: Config) -> bool:
    """Whether it has a summary, and has reached this config's end."""
    try:
        if _has_reached(_summary(folder), config):
            return True
        return _limits(config) == _limits(load_config([str(folder / "config.yaml")])) != {}
    except (KeyError, TypeError, ValueError, UserError):
        return False


def read_run(folder: Path) -> Run:
    config = saved_config(folder)
    try:
        summary, metrics = _summary(folder), _metrics(folder / "metrics.csv")
        data, settings = config["data"], learning_settings(config)
        keywords, backend = _keywords(data["env"], data.get("env_kwargs") or {})
        if missions := kept_missions(folder):
            keywords["kept as"] = ", ".join(missions)
        steps = int(max([summary.get("env_steps", 0), *metrics["env_steps"]]))
        # A run that was resumed keeps its earlier summary until it ends again.
        is_over = summary.get("env_steps") == steps and (
            _has_reached(summary, config) or bool(_limits(config))
        )
        return Run(
            folder=folder,
            algorithm=config["model"]["class_path"].rpartition(".")[2],
            seed="/".join(
                str(x) for x in (config["seed_everything"], data.get("seed")) if x is not None
            ),
            backend=summary.get("backend", backend),
            task={key: settings[key] for key in _TASK if key in settings} | keywords,
            settings={key: x for key, x in settings.items() if not key.startswith(_TASK)},
            env_steps=steps,
            evaluation_steps=(config.get("evaluation") or {}).get("every_steps") or 1,
            is_finished=is_over,
            scores=summary["evaluation"] if is_over else {},
            milestones=summary.get("milestones", []),
            metrics=metrics,
        )
    except (KeyError, TypeError, ValueError, OSError) as error:
        raise UserError(f"Its files are not as a run writes them: {error!r}.") from error


def _has_reached(summary: Mapping[str, Any], config: Config) -> bool:
    episodes = config["data"].get("total_episodes") or math.inf
    return summary["env_steps"] >= config["total_steps"] or summary["episodes"] >= episodes


def _limits(config: Config) -> dict[str, int]:
    """Those of the trainer that end a run for good. One cut by max_time can go on."""
    limits = {key: config.get("trainer", {}).get(key) or -1 for key in ("max_epochs", "max_steps")}
    return {key: x for key, x in limits.items() if x > 0}


def _summary(folder: Path) -> dict[str, Any]:
    path = folder / "summary.json"
    return dict(json.loads(path.read_bytes())) if path.is_file() else {}


def _metrics(path: Path) -> dict[str, np.ndarray]:
    """NaN where a row lacks a column."""
    rows, _, names = read_metrics(path)
    return {name: np.array([float(row.get(name, "nan")) for row in rows]) for name in names}


def _keywords(env: str, given: Mapping[str, Any]) -> tuple[dict[str, Any], str]:
    """Those that make the task another, and the backend, as far as they show without playing."""
    defaults, backend = {}, "gymnasium"
    if env.startswith("pomdp_rl/") and env in gymnasium.registry:
        creator = load_env_creator(str(gymnasium.spec(env).entry_point))
        defaults = {key: x.default for key, x in inspect.signature(creator).parameters.items()}
        backend = given.get("backend", getattr(creator, "metadata", {}).get("backend", backend))
        defaults |= {key: given.get(key) for key in ("backend", *CONNECTION_KEYS)}
    return {
        key: x for key, x in given.items() if key not in defaults or defaults[key] != x
    }, backend


def _flattened(node: Any, key: str) -> Iterator[tuple[str, Any]]:
    if isinstance(node, dict):
        for name, value in node.items():
            yield from _flattened(value, f"{key}.{name}".removeprefix("."))
    elif node is not None and node != []:
        yield key, node
