"""``play``: show what a checkpoint's agent sees, thinks and does."""

import sys
import tempfile
from itertools import product
from pathlib import Path

from gymnasium.error import DependencyNotInstalled

from pomdp_rl.core.errors import UserError, require_at_least, require_positive
from pomdp_rl.core.files import output_path
from pomdp_rl.core.seeds import derive_seed
from pomdp_rl.evaluation.recording import DEFAULT_FPS, record_episode, render_fps
from pomdp_rl.evaluation.videos import save_gif, save_mp4, save_strip
from pomdp_rl.experiments.saved_agent import make_parser, open_agent

_FORMATS = {".gif": save_gif, ".mp4": save_mp4, ".png": save_strip}


def run(arguments: list[str]) -> None:
    parser = make_parser("play", "Film episodes, with the figures behind each action.")
    parser.add_argument("--out", type=str, required=True, help="A .mp4 or .gif; .png for stills.")
    parser.add_argument("--episodes", type=int, default=1, help="Episodes for each task.")
    parser.add_argument("--max_steps", type=int, default=500, help="Cuts longer episodes.")
    parser.add_argument("--fps", type=float | None, help="By default, the environment's rate.")
    parser.add_argument("--stills", type=int, default=12, help="The most in a .png.")
    algorithm, tasks, settings, _ = open_agent(parser, arguments)
    counts = {key: settings[key] for key in ("episodes", "max_steps", "stills")}
    require_at_least(1, **counts)
    require_positive(fps=settings.fps)
    out = output_path(settings.out, *_FORMATS)
    with tasks[0].make() as env:
        save, own_fps = _FORMATS[out.suffix.lower()], render_fps(env.metadata)
    pace = settings.stills if save is save_strip else settings.fps or own_fps or DEFAULT_FPS

    def film(path: Path, render: bool) -> None:
        moments = (
            moment._replace(caption=f"episode {episode + 1}    {moment.caption}")
            for task, episode in product(tasks, range(settings.episodes))
            for seed in [derive_seed(settings.seed_everything, f"play {task.name} {episode}")]
            for moment in record_episode(algorithm, task, seed, settings.max_steps, render)
        )
        save(moments, path, pace)

    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        # A failure half way must not spoil a file that is already there.
        with tempfile.TemporaryDirectory(dir=out.parent) as folder:
            draft = Path(folder, f"draft{out.suffix}").absolute()
            try:
                film(draft, render=own_fps is not None)
            except DependencyNotInstalled as error:
                print(f"The environment's own view is left out: {error}", file=sys.stderr)
                film(draft, render=False)
            draft.replace(out)
    except OSError as error:
        raise UserError(f"Cannot write {out}: {error.strerror or error}.") from error
    print(f"Written to {out}")
