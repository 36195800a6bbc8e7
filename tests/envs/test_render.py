import gymnasium
import numpy as np
import pytest

from pomdp_rl.envs.minecraft.voxel import simulator as simulator_module
from tests.support.worlds import World

SKY = [137, 168, 252]


def is_gold(frame):
    red, green, blue = np.moveaxis(frame.astype(int), -1, 0)
    return (green > 0.7 * red) & (red > 2 * blue)


def is_lava(frame):
    red, green, blue = np.moveaxis(frame.astype(int), -1, 0)
    return (red > 200) & (green < 0.65 * red) & (blue < 40)


def test_the_horizon_halves_a_level_view():
    frame = World(size=84).first_frame
    assert (frame[:42] == SKY).all()
    assert (frame[43:] != SKY).any(-1).all()


def test_looking_down_raises_the_horizon():
    # tan 30° / tan 35° of the 42 rows above the middle is 34.6.
    sky = (World(size=84, pitch=30.0).first_frame[:, 42] == SKY).all(-1)
    assert sky.sum() == pytest.approx(42 - 34.6, abs=1)


def test_a_block_covers_the_pixels_that_perspective_gives_it():
    # Its face is 4.5 ahead, where a block spans 42 / (4.5 tan 35°) = 13.33 pixels. It reaches
    # from 0.38 to 1.38 above the eye, and its far edge, 5.5 ahead, down to row 39.1.
    frame = World(((0, 12, 5), (0, 12, 5), "gold_block"), size=84).first_frame
    rows, columns = is_gold(frame).nonzero()
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == (24, 37, 35, 48)


def test_a_wide_view_is_squeezed():
    frame = World(((0, 11, 5), (0, 11, 5), "gold_block"), size=84, aspect_ratio=4 / 3).first_frame
    assert (is_gold(frame).any(1).sum(), is_gold(frame).any(0).sum()) == (13, 10)


@pytest.mark.parametrize(
    ("yaw", "left"), [(0, (2, 5)), (90, (-5, 2)), (180, (-2, -5)), (270, (5, -2))]
)
def test_left_is_left(yaw, left):
    cell = left[0], 11, left[1]
    columns = is_gold(World((cell, cell, "gold_block"), size=84, yaw=yaw).first_frame).nonzero()[1]
    assert columns.size
    assert columns.max() < 30


def test_a_wall_hides_what_is_behind_it():
    gold, wall = ((0, 10, 6), (0, 10, 6), "gold_block"), ((-2, 10, 4), (2, 11, 4), "stone")
    assert is_gold(World(gold, size=84).first_frame).any()
    assert not is_gold(World(gold, wall, size=84).first_frame).any()


@pytest.mark.parametrize("size", [24, 84])
def test_gold_and_lava_show_from_the_start(size):
    room, bridge = (gymnasium.make("pomdp_rl/Curriculum-v0", level=n, size=size) for n in (1, 2))
    for seed in range(20):
        assert is_gold(room.reset(seed=seed)[0]).any()
        assert not is_lava(room.reset(seed=seed)[0]).any()
        near_lava = [bridge.reset(seed=seed), *(bridge.step(0) for _ in range(3))][-1][0]
        assert is_lava(near_lava).any()


@pytest.mark.parametrize("level", [2, 5])
def test_the_level_cameras_shortcut_agrees_with_a_ray_for_each_pixel(level):
    env = gymnasium.make("pomdp_rl/Curriculum-v0", level=level, movement="continuous")
    simulator, random = env.unwrapped.simulator, np.random.default_rng(0)
    for seed in range(30):
        env.reset(seed=seed)
        for action in random.choice(4, 6, p=[0.6, 0, 0.1, 0.3]):
            env.step(action)
        simulator.players["yaw"] += random.uniform(0, 45)
        level_frame = simulator.observe()
        simulator.players["pitch"] = 1e-9
        assert (level_frame != simulator.observe()).any(-1).mean() < 0.002


@pytest.mark.parametrize("room", [10_000, 10_000_000])
@pytest.mark.parametrize("env", ["pomdp_rl/CliffWalking-v0", "pomdp_rl/Basic-v0"])
def test_kept_views_equal_freshly_drawn_ones(env, room, monkeypatch):
    monkeypatch.setattr(simulator_module, "KEPT_VIEW_BYTES", room)
    keeping = gymnasium.make_vec(env, 4, size=16)
    monkeypatch.setattr(simulator_module, "_has_few_views", lambda *_: False)
    drawing = gymnasium.make_vec(env, 4, size=16)
    keeping.reset(seed=0), drawing.reset(seed=0)
    for actions in np.random.default_rng(0).integers(4, size=(150, 4)):
        frames = keeping.step(actions)[0]
        assert np.array_equal(frames, drawing.step(actions)[0])
        frames[:] = 0  # a caller may write on what it is given
    assert sum(view.nbytes for view in keeping.simulator._views.values()) < room + frames[0].nbytes


def test_eyes_under_water_see_through_no_wall():
    pool, wall = ((-2, 10, -2), (2, 13, 2), "water"), ((-8, 10, 3), (8, 14, 3), "stone")
    frames = [
        World(pool, wall, ((-8, 11, 5), (8, 11, 5), block), size=48).first_frame
        for block in ("gold_block", "air")
    ]
    np.testing.assert_array_equal(*frames)
