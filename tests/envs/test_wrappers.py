"""The wrappers that make a task partially observed."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Sequence, Tuple
from gymnasium.utils.env_checker import check_env, data_equivalence

from pomdp_rl import UserError
from pomdp_rl.envs.wrappers import Flicker, Mask, Occlude, PreviousActionAndReward

VECTOR = Box(-1, 1, (4,))
IMAGE = Box(0, 255, (5, 6, 3), np.uint8)
COVERED = np.array(  # rows [1, 3] and columns [2, 6]
    [
        [0, 0, 0, 0, 0, 0],
        [0, 0, 1, 1, 1, 1],
        [0, 0, 1, 1, 1, 1],
        [0, 0, 0, 0, 0, 0],
        [0, 0, 0, 0, 0, 0],
    ],
    bool,
)


class Still(gymnasium.Env):
    """Always shows the same object, and pays 2.5."""

    def __init__(self, space, shown=None, actions=None):
        self.observation_space, self.shown = space, shown
        self.action_space = Discrete(2) if actions is None else actions

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.shown, {}

    def step(self, action):
        return self.shown, 2.5, False, False, {}


def frozen(values, dtype=np.float32):
    """An array that raises if a wrapper writes to it."""
    array = np.array(values, dtype)
    array.flags.writeable = False
    return array


def seen(env):
    """What a reset and a step both show, which must be in the space."""
    first, second = env.reset(seed=0)[0], env.step(0)[0]
    assert data_equivalence(first, second)
    assert first in env.observation_space
    return first


def blanks(env, seed, steps=40):
    observations = [env.reset(seed=seed)[0], *(env.step(0)[0] for _ in range(steps - 1))]
    return [not observation.any() for observation in observations]


def test_mask_takes_cartpoles_velocities():
    env = Mask(gymnasium.make("CartPole-v1"), hidden=[3, 1])
    position, _, angle, _ = gymnasium.make("CartPole-v1").reset(seed=3)[0]
    assert env.reset(seed=3)[0].tolist() == [position, angle]
    np.testing.assert_allclose(env.observation_space.high, [4.8, np.radians(24)])
    np.testing.assert_allclose(env.observation_space.low, [-4.8, -np.radians(24)])


def test_mask_keeps_a_vectors_type():
    env = Mask(Still(Box(0, 9, (3,), np.uint8), frozen([7, 8, 9], np.uint8)), hidden=[0])
    assert (seen(env).tolist(), env.observation_space) == ([8, 9], Box(0, 9, (2,), np.uint8))


def test_mask_takes_keys_of_a_dict_and_members_of_a_tuple():
    shown = {"cue": 1, "place": 2}
    env = Mask(Still(Dict(cue=Discrete(2), place=Discrete(3)), shown), hidden=["cue"])
    assert (seen(env), shown) == ({"place": 2}, {"cue": 1, "place": 2})
    env = Mask(Still(Tuple([Discrete(5), Discrete(6), Discrete(7)]), (4, 5, 6)), hidden=[1])
    assert (seen(env), env.observation_space) == ((4, 6), Tuple([Discrete(5), Discrete(7)]))


@pytest.mark.parametrize(
    ("shape", "covered"),
    [
        pytest.param((5, 6), COVERED, id="grey"),
        pytest.param((5, 6, 1), COVERED[..., None], id="one channel, last"),
        pytest.param((5, 6, 4), COVERED[..., None], id="four channels, last"),
        pytest.param((1, 5, 6), COVERED[None], id="one channel, first"),
        pytest.param((3, 5, 6), COVERED[None], id="colour, first"),
    ],
)
@pytest.mark.parametrize(("dtype", "white", "fill"), [(np.uint8, 255, 7), (np.float32, 1, 0.25)])
def test_occlude(shape, covered, dtype, white, fill):
    inner = Still(Box(0, white, shape, dtype), frozen(np.full(shape, white), dtype))
    image = seen(Occlude(inner, rows=[1, 3], columns=[2, 6], fill=fill))
    assert (image == np.where(covered, fill, white)).all()


def test_occlude_is_black_by_default_and_takes_channels_last_where_both_would_do():
    inner = Still(Box(0, 9, (2, 2, 2), np.uint8), frozen(np.full((2, 2, 2), 9), np.uint8))
    image = seen(Occlude(inner, rows=[0, 1], columns=[1, 2]))
    assert image.tolist() == [[[9, 9], [0, 0]], [[9, 9], [9, 9]]]


@pytest.mark.parametrize("axis", [0, -1])
def test_occlude_in_a_colour(axis):
    black = frozen(np.moveaxis(np.zeros((5, 6, 3)), -1, axis), np.uint8)
    inner = Still(Box(0, 255, black.shape, np.uint8), black)
    image = seen(Occlude(inner, rows=[1, 3], columns=[2, 6], fill=[144, 72, 17]))
    assert np.moveaxis(image, axis, -1)[COVERED].tolist() == [[144, 72, 17]] * 8


@pytest.mark.parametrize(
    ("settings", "least", "most"),
    [
        ({"probability": 0}, 0, 0),
        ({"probability": 0.2}, 160, 240),  # three deviations are 38
        ({}, 450, 550),
        ({"probability": 1}, 1000, 1000),
    ],
)
def test_flicker_blanks_its_share_of_1000(settings, least, most):
    env = Flicker(Still(VECTOR, frozen([1, 1, 1, 1])), **settings)
    assert least <= sum(blanks(env, 0, steps=1000)) <= most


def test_a_blank_is_all_zeros_and_in_the_space():
    space = Dict(speed=Box(1, 2, (1,)), pair=Tuple([Box(-3, -2, (), np.int8), MultiBinary(2)]))
    shown = {"speed": frozen([2]), "pair": (frozen(-2, np.int8), frozen([1, 1], np.int8))}
    env = Flicker(Still(space, shown), probability=1)
    blank = seen(env)
    assert [x.tolist() for x in (blank["speed"], *blank["pair"])] == [[0], 0, [0, 0]]
    assert env.observation_space["speed"] == Box(0, 2, (1,))
    assert env.observation_space["pair"][0] == Box(-3, 0, (), np.int8)
    assert space["speed"].low == 1


def test_a_seed_sets_the_flicker_of_its_episode_and_the_next():
    env = Flicker(Still(VECTOR, frozen([1, 1, 1, 1])))
    first, second = blanks(env, 1), blanks(env, None)
    assert first != second
    assert blanks(env, 2) != first
    assert (blanks(env, 1), blanks(env, None)) == (first, second)


def test_flicker_neither_takes_nor_mirrors_the_environments_draws():
    env, bare = Flicker(Still(VECTOR, frozen([1, 1, 1, 1]))), Still(VECTOR)
    pattern = blanks(env, 1)
    bare.reset(seed=1)
    draws = bare.np_random.random(40)
    assert env.unwrapped.np_random.random(40).tolist() == draws.tolist()
    assert pattern != (draws < 0.5).tolist()


@pytest.mark.parametrize(
    ("actions", "action", "expected"),
    [
        (Discrete(3), 2, [0, 0, 1]),
        (Discrete(3, start=-1), -1, [1, 0, 0]),
        (MultiDiscrete([2, 3], start=[0, 5]), np.array([1, 5]), [0, 1, 1, 0, 0]),
        (MultiBinary(2), np.array([1, 0]), [1, 0]),
        (Box(1, 4, (2, 2), np.float64), np.array([[1, 2], [3, 3.5]]), [1, 2, 3, 3.5]),
        (Tuple([Discrete(2), Box(-1, 1)]), (1, np.float32([-0.5])), [0, 1, -0.5]),
    ],
)
def test_previous_action_and_reward(actions, action, expected):
    env = PreviousActionAndReward(Still(Discrete(9), 8, actions))
    start = [8, [0] * len(expected), [0]]
    observations = env.reset()[0], env.step(action)[0], env.reset()[0]
    keys = "observation", "previous_action", "previous_reward"
    shown = [[np.asarray(x[key]).tolist() for key in keys] for x in observations]
    assert shown == [start, [8, expected, [2.5]], start]
    assert all(x in env.observation_space for x in observations)


@pytest.mark.parametrize(("off", "key"), [("action", "reward"), ("reward", "action")])
def test_either_may_be_left_out(off, key):
    env = PreviousActionAndReward(Still(Discrete(9), 8), **{off: False})
    keys = {"observation", f"previous_{key}"}
    assert {*env.observation_space} == {*env.reset()[0]} == {*env.step(0)[0]} == keys


@pytest.mark.filterwarnings("ignore:.*(unwrapped version|infinity)")
def test_gymnasium_accepts_them_stacked_and_can_make_them_again():
    env = Flicker(PreviousActionAndReward(Mask(gymnasium.make("CartPole-v1"), hidden=[1, 3])))
    check_env(env, skip_render_check=True)
    assert gymnasium.make(env.spec).observation_space == env.observation_space


AREA = {"rows": [1, 3], "columns": [2, 6]}


@pytest.mark.parametrize(
    ("wrapper", "space", "settings", "message"),
    [
        (Mask, VECTOR, {"hidden": 1}, r"a list, such as \[1\]"),
        (Mask, VECTOR, {"hidden": [1, 4]}, r"cannot hide \[4\].*positions 0 to 3"),
        (Mask, VECTOR, {"hidden": [-1]}, "positions 0 to 3"),
        (Mask, VECTOR, {"hidden": [False, True, False, True]}, "positions 0 to 3"),
        (Mask, VECTOR, {"hidden": [0, 1, 2, 3]}, "nothing to see"),
        (Mask, Dict(cue=VECTOR, place=VECTOR), {"hidden": ["cu"]}, r"has \['cue', 'place'\]"),
        (Mask, IMAGE, {"hidden": [0]}, "Occlude hides"),
        (Occlude, VECTOR, AREA, "needs an image"),
        (Occlude, Box(0, 1, (5, 6, 7)), AREA, "which axis"),
        (Occlude, IMAGE, AREA | {"rows": [1, 6]}, "rows must.*≤ 5"),
        (Occlude, IMAGE, AREA | {"rows": [3, 3]}, "rows must"),
        (Occlude, IMAGE, AREA | {"rows": [-2, 3]}, "rows must"),
        (Occlude, IMAGE, AREA | {"columns": [0.25, 0.75]}, "columns must be whole"),
        (Occlude, IMAGE, AREA | {"columns": "2:6"}, "columns must"),
        (Occlude, IMAGE, AREA | {"fill": 256}, "uint8 from 0 to 255"),
        (Occlude, IMAGE, AREA | {"fill": 0.5}, "uint8 from 0 to 255"),
        (Occlude, IMAGE, AREA | {"fill": [1, 2]}, "a list of 3"),
        (Occlude, IMAGE, AREA | {"fill": "black"}, "must be a number"),
        (Occlude, Box(0, 1, (5, 6)), AREA | {"fill": 128}, "float32 from 0 to 1"),
        (Flicker, VECTOR, {"probability": 50}, "from 0 to 1"),
        (Flicker, VECTOR, {"probability": "half"}, "from 0 to 1"),
        (Flicker, Tuple([VECTOR, Discrete(2)]), {}, r"no blank for Discrete\(2\)"),
        (PreviousActionAndReward, VECTOR, {"action": False, "reward": False}, "adds nothing"),
        (PreviousActionAndReward, VECTOR, {"action": "no"}, "action must be one of"),
        (PreviousActionAndReward, VECTOR, {}, "cannot make a vector"),
    ],
)
def test_refusals(wrapper, space, settings, message):
    with pytest.raises(UserError, match=message):
        wrapper(Still(space, actions=Sequence(Discrete(2))), **settings)
