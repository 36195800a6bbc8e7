"""The Doom environments, on the real engine."""

import gc
import os
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import gymnasium
import numpy as np
import psutil
import pytest
import vizdoom

from pomdp_rl import UserError
from pomdp_rl.data import EnvDataModule
from pomdp_rl.envs.games import doom_engine
from tests.support.collecting import Watcher, attach
from tests.support.paths import ROOT

HEALTH, HOME = "pomdp_rl/HealthGathering-v0", "pomdp_rl/MyWayHome-v0"
WAIT, LEFT, RIGHT, FORWARD = 0, 1, 2, 4


@pytest.fixture(scope="class")
def health():
    with gymnasium.make(HEALTH, render_mode="rgb_array") as env:
        yield env


@pytest.fixture(scope="class")
def home():
    with gymnasium.make(HOME) as env:
        yield env


def play(env, seed, choose):
    """An episode's frames and rewards, and its last step's flags and info."""
    frames, rewards = [env.reset(seed=seed)[0]], []
    while True:
        frame, reward, terminated, truncated, info = env.step(choose(len(rewards)))
        frames.append(frame)
        rewards.append(reward)
        if terminated or truncated:
            return np.array(frames), rewards, (terminated, truncated, info)
        assert info == {}


def towards_a_medkit(screen):
    rows, columns = (screen[52:100].min(-1) > 150).nonzero()  # on the floor, only they are white
    if not len(rows):
        return RIGHT
    steering = LEFT, FORWARD + LEFT, FORWARD, FORWARD + RIGHT, RIGHT
    return steering[np.digitize(columns[rows.argmax()], [55, 72, 88, 105])]


class TestPlaying:
    def test_its_spaces_and_metadata(self, health):
        assert health.observation_space == gymnasium.spaces.Box(0, 255, (84, 84, 3), np.uint8)
        assert health.action_space == gymnasium.spaces.Discrete(8)
        assert (health.metadata["backend"], health.metadata["render_fps"]) == ("vizdoom", 9)

    def test_a_frame_is_the_rgb_screen_resized_bilinearly(self, health):
        frame, screen = health.reset(seed=0)[0], health.render()
        assert screen.shape == (120, 160, 3)
        row = screen[74:76, :, 1].mean(0)  # row 52 of 84 is centred between these two
        centres = (np.arange(84) + 0.5) * 160 / 84 - 0.5
        np.testing.assert_allclose(frame[52, :, 1], np.interp(centres, range(160), row), atol=1)
        red, green, blue = screen[104:116, 24:52].mean((0, 1))  # the HUD's health, in red
        assert red > 1.5 * max(green, blue)

    def test_the_settings_are_the_papers(self, health, home):
        for env, hud in ((health, True), (home, False)):
            first, second = (env.reset(seed=seed)[0][-2:] for seed in (0, 1))
            assert ((first == second).mean() > 0.9) == hud
            command = " ".join(process_of(env).cmdline())
            assert "-skill 5 " in command

    @pytest.mark.parametrize(
        ("action", "meaning", "moves", "turn"),
        [
            (0, "wait", False, 0),
            (1, "left", False, 1),
            (2, "right", False, -1),
            (3, "right+left", False, 0),
            (4, "forward", True, 0),
            (5, "forward+left", True, 1),
            (6, "forward+right", True, -1),
            (7, "forward+right+left", True, 0),
        ],
    )
    def test_buttons(self, health, home, action, meaning, moves, turn):
        for env in (health, home):
            env.reset(seed=2)
            read = env.unwrapped._engine.game.get_game_variable
            x, angle = read(vizdoom.POSITION_X), read(vizdoom.ANGLE)  # anticlockwise
            env.step(action)
            assert (read(vizdoom.POSITION_X) != x) == moves
            assert np.sign((read(vizdoom.ANGLE) - angle + 180) % 360 - 180) == turn
            assert env.unwrapped.get_action_meanings()[action] == meaning

    def test_a_seed_fixes_this_episode_and_the_next(self, health):
        def episodes(seed):
            frames, _, _ = play(health, seed, lambda step: step % 8)
            return frames, health.reset()[0]

        (first, after), (other, _), (again, after_again) = map(episodes, (1, 2, 1))
        np.testing.assert_array_equal(first, again)
        np.testing.assert_array_equal(after, after_again)
        assert (first[0] != other[0]).any()
        assert (first[0] != after).any()

    def test_death_terminates(self, health):
        frames, rewards, end = play(health, 0, lambda _: WAIT)
        assert rewards == [4] * 95 + [4 - 100]
        assert end == (True, False, {"is_success": False})
        np.testing.assert_array_equal(frames[-1], frames[-2])
        with pytest.raises(gymnasium.error.ResetNeeded):
            health.step(WAIT)

    def test_lasting_to_the_time_out_returns_2100(self, health):
        _, rewards, end = play(health, 5, lambda _: towards_a_medkit(health.render()))
        assert (len(rewards), sum(rewards)) == (525, 2100)
        assert end == (False, True, {"is_success": True})

    def test_the_vest_terminates(self, home):
        _, rewards, end = play(home, 8, lambda step: RIGHT if step < 2 else FORWARD)
        assert sum(rewards) == pytest.approx(1 - 50 * 0.0001)
        assert end == (True, False, {"is_success": True})

    def test_the_time_out_truncates_with_a_real_frame(self, home):
        frames, rewards, end = play(home, 0, lambda step: LEFT if step == 524 else WAIT)
        assert rewards == pytest.approx([-0.0004] * 525)
        assert end == (False, True, {"is_success": False})
        assert frames[-1].mean() == pytest.approx(frames[-2].mean(), rel=0.3)
        assert (frames[-1] != frames[-2]).mean() > 0.3  # it shows the last turn

    @pytest.mark.parametrize("action", [-1, 8])
    def test_an_unknown_action_is_refused(self, home, action):
        home.reset(seed=0)
        with pytest.raises(UserError, match="Actions are 0 to 7"):
            home.step(action)


def test_keywords_and_a_reward_scale_that_logs_ignore():
    keywords = {"size": 16, "frame_skip": 3, "timeout_tics": 10}
    data = EnvDataModule(HEALTH, 100, keywords, num_envs=1, reward_scale=0.01, seed=0)
    attach(Watcher(), data).collect(4)
    data.teardown("fit")
    assert data.spec.observation_space.shape == (16, 16, 3)
    assert [(x.total_reward, x.steps) for x in data.round_episodes] == [(3 + 3 + 3 + 1, 4)]


@pytest.mark.parametrize(
    ("keyword", "value"),
    [
        ("size", 0),
        ("size", 2000),
        ("size", None),
        ("frame_skip", 1.5),
        ("frame_skip", True),
        ("timeout_tics", "long"),
        ("render_mode", "ansi"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*render_mode")
def test_bad_keywords_are_named(keyword, value):
    with pytest.raises(UserError, match=f"{keyword} must be"):
        gymnasium.make(HOME, **{keyword: value})


@pytest.mark.parametrize("module", ["vizdoom", "cv2"])
def test_the_missing_extra_is_named(module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UserError, match=f"doom extra, since {module} is missing"):
        gymnasium.make(HEALTH)


def test_a_temporary_folder_that_runs_nothing_is_named(monkeypatch):
    env = gymnasium.make(HEALTH)
    monkeypatch.setattr(os, "access", lambda *_: False)
    with pytest.raises(UserError, match="Set TMPDIR"):
        env.reset()
    assert not helpers_of(psutil.Process())


def process_of(env):
    instance = env.unwrapped._engine.game.get_instance_id()
    return next(x for x in helpers_of(psutil.Process()) if instance in command_of(x))


def command_of(process):
    """Empty once the process has ended."""
    with suppress(psutil.NoSuchProcess):
        return process.cmdline() if process.is_running() else []
    return []


def helpers_of(parent):
    """Its engines and its watchdog."""
    programs = {vizdoom.exe_path, doom_engine.__file__}
    return [x for x in parent.children() if programs.intersection(command_of(x))]


class Traces:
    """The processes, shared memory and folders that a process's engines have at this moment."""

    def __init__(self, parent):
        self.processes = helpers_of(parent)
        self.files = []
        for command in map(command_of, self.processes):
            if "+viz_instance_id" in command:
                instance = command[command.index("+viz_instance_id") + 1]
                self.files += Path("/dev/shm").glob(f"ViZDoom*{instance}")
            else:
                self.files.append(Path(command[-1]))

    def left(self, patience=0):
        deadline = time.monotonic() + patience
        while True:
            left = [*filter(command_of, self.processes), *filter(Path.exists, self.files)]
            if not left or time.monotonic() > deadline:
                return left
            time.sleep(0.02)


def test_an_engine_lives_from_reset_until_closed_or_collected():
    closed, collected = gymnasium.make(HEALTH), gymnasium.make(HOME)
    assert not helpers_of(psutil.Process())
    closed.reset()
    collected.reset()
    traces = Traces(psutil.Process())
    assert (len(traces.processes), len(traces.files)) == (2 + 1, 2 * 3 + 1)
    closed.close()
    closed.close()
    assert len(traces.left()) == 1 + 1 + 3 + 1
    collected.step(WAIT)
    del collected
    gc.collect()
    assert traces.left() == []
    assert list(Path().iterdir()) == []


def test_a_dead_engine_is_reported_and_a_reset_starts_another():
    with gymnasium.make(HEALTH) as env:
        first, _ = env.reset(seed=0)
        traces = Traces(psutil.Process())
        process_of(env).kill()
        with pytest.raises(RuntimeError, match="health_gathering crashed or was killed"):
            env.step(WAIT)
        assert traces.left() == []
        np.testing.assert_array_equal(env.reset(seed=0)[0], first)


RUN = f"""
import os, signal, sys, time, gymnasium, pomdp_rl
signal.signal(signal.SIGINT, signal.default_int_handler)
env = gymnasium.make({HOME!r}, timeout_tics=10**9)
env.reset()
assert "torch" not in sys.modules
if "fork" not in sys.argv:
    print(flush=True)
elif not os.fork():
    env.close()
    print(flush=True)
    time.sleep(60)
    os._exit(0)
if "raise" in sys.argv:
    raise ValueError(sys.stdin.read())
while True:
    env.step(0)
"""


@pytest.fixture
def start_run():
    runs = []

    def start(*arguments):
        run = subprocess.Popen(
            [sys.executable, "-c", RUN, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "PYTHONPATH": str(ROOT)},
            start_new_session=True,
        )
        runs.append(run)
        return run

    yield start
    for run in runs:
        with run, suppress(ProcessLookupError):
            os.killpg(run.pid, signal.SIGKILL)


@pytest.mark.parametrize(
    ("mode", "send", "number"),
    [
        pytest.param("raise", None, None, id="an exception"),
        pytest.param("play", os.killpg, signal.SIGINT, id="Ctrl-C"),
        pytest.param("play", os.kill, signal.SIGTERM, id="SIGTERM"),
        pytest.param("play", os.killpg, signal.SIGKILL, id="SIGKILL to the group"),
        pytest.param("fork", os.kill, signal.SIGKILL, id="SIGKILL, with a forked child living on"),
    ],
)
def test_nothing_outlives_a_run(start_run, mode, send, number):
    run = start_run(mode)
    assert select.select([run.stdout], [], [], 30)[0]
    traces = Traces(psutil.Process(run.pid))
    assert len(traces.left()) == 1 + 1 + 3 + 1
    run.stdin.close()
    if send:
        send(run.pid, number)
    assert run.wait(10) == (-number if send else 1)
    assert traces.left(patience=10) == []
    assert list(Path().iterdir()) == []


def test_a_run_killed_as_its_engine_starts_takes_only_its_own(start_run):
    with gymnasium.make(HEALTH) as bystander:
        bystander.reset()
        run = start_run()
        parent = psutil.Process(run.pid)
        while not any(command_of(x)[:1] == [vizdoom.exe_path] for x in parent.children()):
            assert run.poll() is None
            time.sleep(0.01)
        traces = Traces(parent)
        run.kill()
        assert traces.left(patience=10) == []
        assert bystander.step(WAIT)[1] == 4


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda x: x.name)
def test_an_engine_plays_on_while_a_stopped_run_is_saved(number):
    with gymnasium.make(HEALTH) as env:
        env.reset()
        alive = [x for x in psutil.Process().children() if x.status() != psutil.STATUS_ZOMBIE]
        (engine,) = [x for x in alive if "+viz_instance_id" in x.cmdline()]
        engine.send_signal(number)
        assert [env.step(0)[1] for _ in range(10)] == [4] * 10
