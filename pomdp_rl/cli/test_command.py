"""``test``: evaluate a checkpoint on episodes that neither training nor its evaluations saw."""

import json
from contextlib import suppress
from itertools import count
from pathlib import Path

from pomdp_rl.checkpoints.format import KEY
from pomdp_rl.core.errors import require_at_least
from pomdp_rl.core.seeds import derive_seed
from pomdp_rl.evaluation.episodes import MAX_EPISODE_STEPS, evaluate
from pomdp_rl.evaluation.scores import score_table
from pomdp_rl.experiments import run_folder
from pomdp_rl.experiments.saved_agent import make_parser, open_agent

DEFAULT_EPISODES = 100


def run(arguments: list[str]) -> None:
    parser = make_parser("test", "Evaluate a checkpoint on fresh episodes.")
    parser.add_argument("--evaluation.episodes", type=int, help="Episodes for each task.")
    parser.add_argument("--evaluation.max_episode_steps", type=int, help="Cuts longer episodes.")
    parser.add_argument("--data.num_workers", type=int, default=0, help="Processes that step.")
    algorithm, tasks, settings, contents = open_agent(parser, arguments)
    require_at_least(1, **vars(settings.evaluation))
    require_at_least(0, num_workers=settings.data.num_workers)
    saved = contents.get("callbacks", {}).get("Evaluation", {})
    episodes = settings.evaluation.episodes or saved.get("episodes") or DEFAULT_EPISODES
    step_limit = settings.evaluation.max_episode_steps or saved.get(
        "max_episode_steps", MAX_EPISODE_STEPS
    )

    seed = derive_seed(settings.seed_everything, "test")
    scores = evaluate(algorithm, tasks, episodes, seed, step_limit, settings.data.num_workers)
    print(score_table(scores))

    report = _report_path(settings.ckpt_path)
    run_folder.write_report(
        report,
        algorithm,
        tasks[0],
        checkpoint=settings.ckpt_path,
        env_kwargs=settings.data.env_kwargs,
        wrappers=settings.data.wrappers,
        max_episode_steps=step_limit,
        seed=settings.seed_everything,
        env_steps=contents[KEY]["env_steps"],
        evaluation=scores,
    )
    print(f"\nWritten to {report}")


def _report_path(checkpoint: str) -> Path:
    """``test.json``, or ``test_2.json`` and so on where that holds something else."""
    folder, is_in_run = run_folder.folder_of(checkpoint), bool(run_folder.home_of(checkpoint))

    def is_outdated(path: Path) -> bool:
        with suppress(KeyError, OSError, TypeError, ValueError):
            earlier = json.loads(path.read_bytes())
            is_same = Path(earlier["checkpoint"]).name == Path(checkpoint).name
            return {"backend", "evaluation", "versions"} <= {*earlier} and (is_in_run or is_same)
        return False

    paths = (folder / ("test.json" if n == 1 else f"test_{n}.json") for n in count(1))
    return next(path for path in paths if not path.exists() or is_outdated(path))
