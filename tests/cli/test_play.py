from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image

from pomdp_rl.algorithms.loading import restore_algorithm
from pomdp_rl.checkpoints.format import read_checkpoint
from pomdp_rl.envs.tasks import Task
from pomdp_rl.evaluation.panels import Moment, draw_panel
from pomdp_rl.evaluation.recording import record_episode

LAST = "run/checkpoints/last.ckpt"
PLAY = f"play --ckpt_path {LAST} --max_steps 3"
BRIEF = "--total_steps 64 --evaluation null --wandb.mode disabled"


def test_each_format_holds_every_step_of_every_task(cli, copy_of_run):
    copy_of_run(f"fit --config tiny {BRIEF}")
    for name in ("a b/é.gif", "2024.MP4", "x.png"):
        assert name in cli(PLAY, ["--out", name]).out
    with Image.open("a b/é.gif") as gif:
        width, height = gif.size
        assert gif.n_frames == 8
    reader = imageio_ffmpeg.read_frames("2024.MP4")
    assert (next(reader)["size"], len([*reader])) == ((width, height), 8)
    assert Image.open("x.png").size == (width, 8 * height)
    cli(PLAY, "--out x.png --stills 5 --episodes 2 --data.env_kwargs.level 4")
    assert Image.open("x.png").size == (width, 5 * height)


@pytest.mark.parametrize(
    ("config", "headings"), [("arm", ["regret", "probability"]), ("drqn", ["Q"])]
)
def test_a_moment_shows_the_frame_and_figures_behind_its_own_action(cli, config, headings):
    cli(
        f"fit --config {config} --data.env pomdp_rl/Basic-v0 --data.greyscale true",
        BRIEF,
        "--run_dir run",
    )
    agent = restore_algorithm(read_checkpoint(LAST))
    *steps, last = record_episode(agent, Task("basic", "pomdp_rl/Basic-v0", {}), 0, max_steps=50)
    assert (last.action, last.caption.split()[-1] in ("over", "success")) == (None, True)
    for moment, following in zip(steps, [*steps[1:], last], strict=True):
        assert [*moment.figures] == headings
        decisive = moment.figures[headings[-1]]
        assert (
            decisive[moment.action] == max(decisive)
            if config == "drqn"
            else decisive[moment.action] > 0
        )
        assert moment.frame.shape == (60, 60)
        if moment.action_names[moment.action] in ("left", "right"):
            assert not np.array_equal(moment.overhead, following.overhead)


def test_an_environment_without_pictures_still_shows_its_figures(cli):
    cli("fit --config dqn --data.env Recall-v0 --data.env_kwargs.start -1 --run_dir run", BRIEF)
    cli(PLAY, "--out x.png")
    assert 250 < Image.open("x.png").width < 400  # bars for its vector, and for its actions


def test_bars_are_as_long_as_their_values_and_mark_the_action():
    def marked_pixels(action):
        moment = Moment("", None, None, None, ["", ""], {"Q": [1.0, 4.0]}, action)
        return (np.asarray(draw_panel(moment))[:, 92:] == (255, 200, 60)).all(-1).sum()

    assert marked_pixels(1) / marked_pixels(0) == pytest.approx(4, rel=0.1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "out"),
        ("--out x.avi", "must end in .gif, .mp4, .png"),
        ("--out x.gif --episodes 0", "episodes must be at least 1"),
        ("--out tiny.yaml/x.gif", "Cannot write"),
        ("--out x.gif --data.env CartPole-v1 --curriculum null", "size"),
    ],
)
def test_mistakes_are_named(cli, copy_of_run, arguments, message):
    copy_of_run(f"fit --config tiny {BRIEF}")
    assert message in cli(PLAY, arguments, status=2).err
    assert not Path("x.gif").exists()
