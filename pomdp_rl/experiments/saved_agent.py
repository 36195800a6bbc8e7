"""What ``test`` and ``play`` share: a checkpoint's agent, and the tasks to give it."""

from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

from jsonargparse import ArgumentError, ArgumentParser, Namespace

from pomdp_rl.algorithms import Algorithm
from pomdp_rl.algorithms.loading import restore_algorithm
from pomdp_rl.checkpoints.format import KEY, read_checkpoint
from pomdp_rl.core.errors import UserError, require_at_least
from pomdp_rl.envs.tasks import Task, make_tasks, with_trained_mission
from pomdp_rl.experiments.config.errors import explain
from pomdp_rl.experiments.config.interpolation import uninterpolated
from pomdp_rl.experiments.config.loading import Config, flatten_classes, resolve, split_arguments
from pomdp_rl.experiments.config.values import as_typed, restore_text


class SavedAgent(NamedTuple):
    algorithm: Algorithm
    tasks: list[Task]
    settings: Namespace
    contents: dict[str, Any]


def make_parser(command: str, description: str) -> ArgumentParser:
    parser = ArgumentParser(
        prog=command,
        description=f"{description} Keys default to the run's own.",
        exit_on_error=False,
    )
    parser.add_argument("--ckpt_path", type=str, required=True, help="The checkpoint.")
    parser.add_argument("--seed_everything", type=int, help="Another seed gives other episodes.")
    parser.add_argument("--data.env", type=str, help="A Gymnasium id.")
    parser.add_argument("--data.env_kwargs", type=dict[str, Any], help="Keywords for it.")
    parser.add_argument(
        "--data.wrappers", type=list[dict[str, Any] | str], help="Wrappers around it."
    )
    parser.add_argument("--curriculum.levels", type=list[dict[str, Any]], help="One for each task.")
    return parser


def open_agent(parser: ArgumentParser, arguments: list[str]) -> SavedAgent:
    if {"-h", "--help"} & set(arguments):
        parser.parse_args(["--help"])
    overrides = dict(split_arguments(arguments))
    if not (path := overrides.get("ckpt_path")):
        raise UserError(
            f"Name a checkpoint, as in: {parser.prog} --ckpt_path runs/NAME/checkpoints/last.ckpt"
        )
    contents = read_checkpoint(path)
    saved = _saved_settings(contents[KEY])
    if overrides.get("data.env", saved["data"]["env"]) != saved["data"]["env"]:
        saved["curriculum"]["levels"] = []  # they are keywords of the run's own environment
    config = resolve(uninterpolated(saved), overrides.items())
    config["curriculum"] = config["curriculum"] or {"levels": []}
    if config.get("evaluation", {}) is None:
        del config["evaluation"]
    try:
        settings = parser.parse_object(deepcopy(typed := as_typed(config, parser)))
    except ArgumentError as error:
        reason = explain(error, parser, config)
        raise UserError(
            f"{reason}\n`{parser.prog} --help` lists the keys that it takes."
        ) from error
    restore_text(typed, parser, settings.data.env_kwargs, settings.curriculum.levels)
    require_at_least(0, seed_everything=settings.seed_everything)
    if settings.seed_everything is None:
        settings.seed_everything = contents[KEY]["seed"]

    algorithm, tasks = restore_algorithm(contents), _tasks(settings)
    task_keys = (pair for pair in overrides.items() if pair[0].startswith(("data", "curriculum")))
    if not any("xml" in str(pair) for pair in task_keys):  # no mission is named
        trained = contents[KEY].get("missions", [])
        tasks = [with_trained_mission(task, trained, Path(path)) for task in tasks]
    for task in tasks:
        with task.make() as env:
            algorithm.spec.require_spaces(env.observation_space, env.action_space, task.name)
    return SavedAgent(algorithm, tasks, settings, contents)


def _saved_settings(saved: dict[str, Any]) -> Config:
    return {
        "data": {
            "env": saved["env"],
            "env_kwargs": saved["env_kwargs"],
            "wrappers": flatten_classes(saved["wrappers"]),
        },
        "curriculum": {"levels": saved["levels"]},
    }


def _tasks(settings: Namespace) -> list[Task]:
    """A keyword that the levels vary, given on the command line, narrows the test to that value."""
    given, levels = settings.data.env_kwargs or {}, settings.curriculum.levels or []
    narrowed = [{key: given.get(key, value) for key, value in level.items()} for level in levels]
    shared = {key: x for key, x in given.items() if not any(key in level for level in levels)}
    tasks = make_tasks(settings.data.env, shared, narrowed, settings.data.wrappers or [])
    return list({task.name: task for task in tasks}.values())
