"""``test``: evaluate a checkpoint on episodes that neither training nor its evaluations saw."""

from typing import Any

from jsonargparse import ArgumentError, ArgumentParser, Namespace

from pomdp_rl.algorithms.checkpoint import KEY, read_checkpoint, restore_algorithm
from pomdp_rl.cli import run_folder
from pomdp_rl.cli.config import Config, resolve, split_arguments
from pomdp_rl.core.errors import UserError, require_at_least
from pomdp_rl.core.seeds import derive_seed
from pomdp_rl.envs.tasks import Task, make_tasks
from pomdp_rl.evaluation.episodes import MAX_EPISODE_STEPS, evaluate
from pomdp_rl.evaluation.scores import score_table

DEFAULT_EPISODES = 100


def run(arguments: list[str]) -> None:
    parser = _parser()
    if {"-h", "--help"} & set(arguments):
        parser.parse_args(["--help"])
    overrides = dict(split_arguments(arguments))
    if not (path := overrides.get("ckpt_path")):
        raise UserError(
            "Name a checkpoint, as in: test --ckpt_path runs/NAME/checkpoints/last.ckpt"
        )
    contents = read_checkpoint(path)
    config = resolve(_saved_settings(contents), overrides.items())
    config["curriculum"] = config["curriculum"] or {"levels": []}
    try:
        settings = parser.parse_object(config)
    except ArgumentError as error:
        raise UserError(f"{error}\n`test --help` lists the keys that it takes.") from error
    episodes, step_limit = settings.evaluation.episodes, settings.evaluation.max_episode_steps
    require_at_least(1, episodes=episodes, max_episode_steps=step_limit)
    require_at_least(0, seed_everything=settings.seed_everything)

    algorithm, tasks = restore_algorithm(contents), _tasks(settings)
    for task in tasks:
        with task.make() as env:
            algorithm.spec.require_spaces(env.observation_space, env.action_space, task.name)
    seed = derive_seed(settings.seed_everything, "test")
    scores = evaluate(algorithm, tasks, episodes, seed, step_limit)
    print(score_table(scores))

    report = run_folder.folder_of(path) / "test.json"
    run_folder.write_report(
        report,
        algorithm,
        tasks[0],
        checkpoint=path,
        env_kwargs=settings.data.env_kwargs,
        seed=settings.seed_everything,
        env_steps=contents[KEY]["env_steps"],
        evaluation=scores,
    )
    print(f"\nWritten to {report}")


def _parser() -> ArgumentParser:
    parser = ArgumentParser(
        description="Evaluate a checkpoint on fresh episodes. Keys default to the run's own.",
        exit_on_error=False,
    )
    parser.add_argument("--ckpt_path", type=str, required=True, help="The checkpoint.")
    parser.add_argument("--seed_everything", type=int, help="Another seed gives other episodes.")
    parser.add_argument("--data.env", type=str, help="A Gymnasium id.")
    parser.add_argument("--data.env_kwargs", type=dict[str, Any], help="Keywords for it.")
    parser.add_argument("--curriculum.levels", type=list[dict[str, Any]], help="One for each task.")
    parser.add_argument("--evaluation.episodes", type=int, help="Episodes for each task.")
    parser.add_argument("--evaluation.max_episode_steps", type=int, help="Cuts longer episodes.")
    return parser


def _saved_settings(contents: dict[str, Any]) -> Config:
    saved, evaluation = contents[KEY], contents.get("callbacks", {}).get("Evaluation", {})
    return {
        "seed_everything": saved["seed"],
        "data": {"env": saved["env"], "env_kwargs": saved["env_kwargs"]},
        "curriculum": {"levels": saved["levels"]},
        "evaluation": {
            "episodes": evaluation.get("episodes") or DEFAULT_EPISODES,
            "max_episode_steps": evaluation.get("max_episode_steps", MAX_EPISODE_STEPS),
        },
    }


def _tasks(settings: Namespace) -> list[Task]:
    """A keyword that the levels vary, given on the command line, narrows the test to that value."""
    given, levels = settings.data.env_kwargs or {}, settings.curriculum.levels or []
    narrowed = [{key: given.get(key, value) for key, value in level.items()} for level in levels]
    shared = {key: x for key, x in given.items() if not any(key in level for level in levels)}
    return list(
        {task.name: task for task in make_tasks(settings.data.env, shared, narrowed)}.values()
    )
