"""Read a run folder, finished or not, without torch.

A stored run is data: no ``${...}`` in it is filled in, and nothing that it names is imported.
"""

import inspect
import json
import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import load_env_creator

from pomdp_rl.core.errors import UserError
from pomdp_rl.envs.minecraft.malmo.instances import CONNECTION_KEYS
from pomdp_rl.experiments.config.loading import Config, read_stored
from pomdp_rl.experiments.report.metrics_reader import read_metrics
from pomdp_rl.experiments.report.run_history import Stage, history_of, origin_of
from pomdp_rl.experiments.report.runs import Origin, Run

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
_READ = "config.yaml", "config_until_step_*.yaml", "metrics.csv", "origin.json", "summary.json"
_MALFORMED = AttributeError, KeyError, OSError, TypeError, ValueError


def saved_config(folder: Path, name: str = "config.yaml") -> Config:
    """A run's config, with every key that a run of today would have written."""
    config = read_stored(folder / name)
    model = config.get("model")
    is_arm = isinstance(model, dict) and "advantage_head" in model  # subclasses have other names
    later = _LATER_KEYS | ({"model": _LATER_ARM_KEYS} if is_arm else {})
    return config | {x: later[x] | config[x] for x in later if isinstance(config.get(x), dict)}


def saved_configs(folder: Path) -> dict[float, Config]:
    """In order, by the step until which each held. That of the last is infinite."""
    matches = (re.fullmatch(r"config_until_step_(\d+)\.yaml", x.name) for x in folder.iterdir())
    names: dict[float, str] = {int(x[1]): x[0] for x in matches if x and (folder / x[0]).is_file()}
    names[math.inf] = "config.yaml"
    return {step: saved_config(folder, names[step]) for step in sorted(names)}


def learning_settings(config: Config) -> dict[str, Any]:
    """By dotted key, those that the seeds of one method share."""
    settings = dict(_flattened(config, ""))
    return {key: x for key, x in settings.items() if not key.startswith(_NO_PART_OF_LEARNING)}


def kept_missions(folder: Path) -> list[str]:
    return sorted(path.name for path in folder.glob("missions/*.xml"))


def is_finished(folder: Path, config: Config) -> bool:
    """Whether it has a summary, and has ended where this config would end it."""
    try:
        summary = _summary(folder)
        return _has_reached(summary, config) or _was_stopped(summary, config, saved_configs(folder))
    except (*_MALFORMED, UserError):
        return False


def read_run(folder: Path) -> Run:
    try:
        for path in (path for pattern in _READ for path in folder.glob(pattern)):
            if not _is_own_file(path, folder):
                raise UserError(f"{path} is a link that leaves the run, or is no file.")
        return _read_run(folder)
    except _MALFORMED as error:
        cause = f"{type(error).__name__}: {error}"
        files = "config.yaml, summary.json or origin.json"
        raise UserError(f"Its {files} is not as a run writes it ({cause}).") from error


def _read_run(folder: Path) -> Run:
    configs, summary = saved_configs(folder), _summary(folder)
    config, metrics = configs[math.inf], _metrics(folder / "metrics.csv")
    data, settings = config["data"], learning_settings(config)
    keywords, backend = _keywords(data["env"], data.get("env_kwargs") or {})
    if missions := kept_missions(folder):
        keywords["kept as"] = ", ".join(missions)

    steps = int(max([summary.get("env_steps", 0), *metrics["env_steps"]]))
    # A run that was resumed keeps its earlier summary until it ends again.
    is_current = summary.get("env_steps") == steps
    has_reached = is_current and _has_reached(summary, config)
    is_over = has_reached or (is_current and _was_stopped(summary, config, configs))
    stages = [Stage(step, learning_settings(x)) for step, x in configs.items()]
    weights_seed, data_seed = _seeds(configs[min(configs)])
    origin = origin_of(folder, Origin(data_seed, weights_seed), stages[0], metrics["env_steps"])
    limits = {} if has_reached else _limits(config)
    return Run(
        folder=folder,
        algorithm=config["model"]["class_path"].rpartition(".")[2],
        seed="/".join(dict.fromkeys(_seeds(config))),
        origin=origin,
        history=history_of(origin, stages),
        limits=", ".join(f"trainer.{key}={x}" for key, x in limits.items()),
        backend=summary.get("backend", backend),
        task={key: settings[key] for key in _TASK if key in settings} | keywords,
        settings={key: x for key, x in settings.items() if not key.startswith(_TASK)},
        env_steps=steps,
        evaluation_steps=(config.get("evaluation") or {}).get("every_steps") or 1,
        is_finished=is_over,
        scores=_scores(summary) if is_over else {},
        milestones=[
            {"milestone": int(x["milestone"]), "evaluation": _scores(x)}
            for x in summary.get("milestones", [])
        ],
        metrics=metrics,
        videos=[x for x in folder.glob("videos/*.gif") if _is_own_file(x, folder)],
    )


def _is_own_file(path: Path, folder: Path) -> bool:
    """Through a link, someone else's run could put the reader's own files into the page."""
    return path.is_file() and path.resolve().is_relative_to(folder.resolve())


def _seeds(config: Config) -> tuple[str, str]:
    """Of the first weights, and of the data."""
    weights, data = config["seed_everything"], config["data"].get("seed")
    return str(weights), str(weights if data is None else data)


def _has_reached(summary: Mapping[str, Any], config: Config) -> bool:
    episodes = config["data"].get("total_episodes") or math.inf
    return summary["env_steps"] >= config["total_steps"] or summary["episodes"] >= episodes


def _was_stopped(summary: Mapping[str, Any], config: Config, saved: Mapping[float, Config]) -> bool:
    """Whether a limit of the trainer, or a callback, ended it early and would do so again."""
    ended_under = next(x for step, x in saved.items() if step >= summary["env_steps"])
    limits = _limits(config)
    if _has_reached(summary, ended_under):
        return False
    if limits == _limits(ended_under):
        return bool(limits or ended_under.get("trainer", {}).get("callbacks"))
    # A raised max_steps may have ended it again within the same round.
    is_spent = "max_steps" in limits and summary["updates"] >= limits["max_steps"]
    return is_spent and limits == _limits(saved[math.inf])


def _limits(config: Config) -> dict[str, Any]:
    """Those of the trainer. Each counts from the run's start, through every resume."""
    trainer = config.get("trainer", {})
    limits = {key: trainer.get(key) for key in ("max_epochs", "max_steps", "max_time")}
    return {key: x for key, x in limits.items() if x not in (None, -1)}


def _summary(folder: Path) -> dict[str, Any]:
    path = folder / "summary.json"
    return dict(json.loads(path.read_bytes())) if path.is_file() else {}


def _scores(result: Mapping[str, Any]) -> dict[str, Any]:
    """Made numbers here, so that a damaged file costs only its own run."""
    return {
        task: {name: None if x is None else float(x) for name, x in score.items()}
        for task, score in result["evaluation"].items()
    }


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
