"""``test``: evaluate a checkpoint on episodes that neither training nor its evaluations saw."""

from pomdp_rl.cli.agent_parser import AgentParser
from pomdp_rl.evaluation.scores import score_table


def run(arguments: list[str]) -> None:
    """Test the checkpoint that the arguments name, and print its scores."""
    parser = AgentParser("test", "Evaluate a checkpoint on fresh episodes.")
    parser.add("evaluation.episodes", int | None, "Episodes for each task.")
    parser.add("evaluation.max_episode_steps", int | None, "Cuts longer episodes.")
    parser.add("data.num_workers", int, "Processes that step.", default=0)
    agent, settings = parser.open(arguments)
    counts = settings.evaluation.episodes, settings.evaluation.max_episode_steps
    scores, path = agent.test(*counts, settings.data.num_workers)
    print(f"{score_table(scores)}\n\nWritten to {path}")
