"""``test``: evaluate a checkpoint on episodes that neither training nor its evaluations saw."""

from pomdp_rl.algorithms.checkpoint import KEY
from pomdp_rl.cli import run_folder
from pomdp_rl.cli.saved_agent import make_parser, open_agent
from pomdp_rl.core.errors import require_at_least
from pomdp_rl.core.seeds import derive_seed
from pomdp_rl.evaluation.episodes import MAX_EPISODE_STEPS, evaluate
from pomdp_rl.evaluation.scores import score_table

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
    step_limit = settings.evaluation.max_episode_steps or saved.get("max_episode_steps")

    seed = derive_seed(settings.seed_everything, "test")
    scores = evaluate(
        algorithm, tasks, episodes, seed, step_limit or MAX_EPISODE_STEPS, settings.data.num_workers
    )
    print(score_table(scores))

    report = run_folder.folder_of(settings.ckpt_path) / "test.json"
    run_folder.write_report(
        report,
        algorithm,
        tasks[0],
        checkpoint=settings.ckpt_path,
        env_kwargs=settings.data.env_kwargs,
        seed=settings.seed_everything,
        env_steps=contents[KEY]["env_steps"],
        evaluation=scores,
    )
    print(f"\nWritten to {report}")
