"""``play``: show what a checkpoint's agent sees, thinks and does."""

from pomdp_rl.cli.agent_parser import AgentParser


def run(arguments: list[str]) -> None:
    """Film the checkpoint that the arguments name."""
    parser = AgentParser("play", "Film episodes, with the figures behind each action.")
    parser.add("out", str, "A .mp4 or .gif; .png for stills.", required=True)
    parser.add("episodes", int, "Episodes for each task.", default=1)
    parser.add("max_steps", int, "Cuts longer episodes.", default=500)
    parser.add("fps", float | None, "By default, the environment's rate.")
    parser.add("stills", int, "The most in a .png.", default=12)
    agent, given = parser.open(arguments)
    path = agent.film(given.out, given.episodes, given.max_steps, given.fps, given.stills)
    print(f"Written to {path}")
