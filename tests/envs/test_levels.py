"""The five levels against figures worked out from Malmo's rules."""

from collections import Counter
from dataclasses import replace
from statistics import fmean

import gymnasium
import numpy as np
import pytest

from pomdp_rl.envs.minecraft.missions.classroom import GROUND, generate
from pomdp_rl.envs.minecraft.missions.java_random import JavaRandom
from pomdp_rl.envs.minecraft.missions.parser import read_mission
from tests.support.paths import MISSIONS
from tests.support.planner import FORWARD, LEFT, RIGHT, plan


def make(level, **kwargs):
    return gymnasium.make("pomdp_rl/Curriculum-v0", level=level, size=8, **kwargs)


def classroom_of(level):
    return read_mission(MISSIONS / f"level_{level}.xml").decorators[0]


@pytest.mark.parametrize(
    ("level", "shortest", "mean", "longest"),
    [
        (1, 5, 7.33, 10),
        (2, 13, 16.69, 20),
        (3, 13, 17.39, 22),
        (4, 21, 26.72, 34),
        (5, 13, 28.1, 39),
    ],
)
def test_a_planner_solves_every_layout(level, shortest, mean, longest):
    env, lengths = make(level), []
    for seed in range(40):
        env.reset(seed=seed)
        steps = [env.step(action)[1:] for action in plan(env)]
        assert steps[:-1] == [(-0.001, False, False, {})] * (len(steps) - 1)
        assert steps[-1] == (0.999, True, False, {"is_success": True})
        lengths.append(len(steps))
    assert shortest <= min(lengths) < max(lengths) <= longest
    assert fmean(lengths) == pytest.approx(mean, abs=3 * np.std(lengths) / 40**0.5)


@pytest.mark.parametrize(
    ("level", "steps", "last_reward", "terminated"),
    [
        (1, 120, -1.001, True),
        (2, 180, -1.001, True),
        (3, 180, -1.001, True),
        (4, 180, -1.001, True),
        pytest.param(5, 300, -0.001, False, id="level 5 has no penalty, so it truncates"),
    ],
)
def test_time_limit(level, steps, last_reward, terminated):
    env = make(level)
    env.reset(seed=0)
    for _ in range(steps - 1):
        assert env.step(RIGHT)[2:4] == (False, False)
    assert env.step(RIGHT)[1:] == (last_reward, terminated, not terminated, {"is_success": False})


def test_walking_into_the_lava_is_death():
    env = make(2)
    seed = next(seed for seed in range(99) if start_column(env, seed) == 0)  # no crossing is there
    env.reset(seed=seed)
    steps = [env.step(FORWARD)[1:] for _ in range(7)]
    assert [step[1] for step in steps[:-1]] == [False] * 6
    assert steps[-1] == (-1.001, True, False, {"is_success": False})


def start_column(env, seed):
    env.reset(seed=seed)
    return int(env.unwrapped.simulator.players["position"][0, 0]) - 2  # past a wall and the stone


def test_the_frame_of_a_turn_shows_the_new_view():
    env = make(1)
    ahead, _ = env.reset(seed=0)
    right, back_again = env.step(RIGHT)[0], env.step(LEFT)[0]
    assert (right != ahead).any()
    assert (back_again == ahead).all()


@pytest.mark.parametrize(
    ("level", "seed", "start", "paved", "goal"),
    [
        (1, 4711, (0, 0), set(), (2, 5)),
        (4, 4711, (3, 0), {(4, 7), (5, 7), (3, 15), (4, 15)}, (3, 21)),
        (5, 1, (4, 0), {(7, 3), (7, 4), (10, 7), (11, 7), (7, 10), (7, 11)}, (3, 13)),
    ],
)
def test_a_seed_gives_the_layout_that_it_gives_in_malmo(level, seed, start, paved, goal):
    layout = generate(replace(classroom_of(level), seed=seed), seed=0)

    def corners(block):
        ends = [cell for low, high, kind in layout.cuboids if kind == block for cell in (low, high)]
        return {(x, z) for x, _, z in ends}

    assert layout.start == (start[0] + 0.5, GROUND + 1, start[1] + 0.5)
    assert (corners("gold_ore"), corners("gold_block")) == (paved, {goal})


def test_level_4_has_a_gap_and_a_bridge_in_either_order():
    layouts = [generate(classroom_of(4), seed << 20).cuboids for seed in range(40)]
    lava = {tuple(c.low[2] for c in cuboids if c.block == "lava") for cuboids in layouts}
    assert lava == {(7,), (15,)}


def test_level_5_has_four_rooms_two_thirds_of_the_time():
    seeds = np.random.default_rng(0).integers(1 << 48, size=240).tolist()
    layouts = [generate(classroom_of(5), seed).cuboids for seed in seeds]
    passages = Counter(sum(c.block == "gold_ore" for c in cuboids) for cuboids in layouts)
    assert passages.keys() == {1, 3}
    assert passages[3] == pytest.approx(160, abs=22)


def test_java_random_gives_the_jdks_numbers():
    random = JavaRandom(42)
    assert [random.below(10) for _ in range(5)] == [0, 3, 8, 4, 0]
    assert JavaRandom(42).real() == 0.7275636800328681
