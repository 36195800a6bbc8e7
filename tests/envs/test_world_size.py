"""Air that the agent cannot reach is free, and a world that is too big is refused by its line."""

import numpy as np
import pytest

from pomdp_rl import UserError
from tests.support.worlds import cuboid, own_mission

SKY = [137, 168, 252]
FORWARD, LOOK_UP = range(2)
GOLD = '<Block type="gold_block" reward="1"/>'
HANDLERS = (
    f"<DiscreteMovementCommands/><RewardForTouchingBlockType>{GOLD}</RewardForTouchingBlockType>"
    '<AgentQuitFromTouchingBlockType><Block type="gold_block"/></AgentQuitFromTouchingBlockType>'
)
GOAL = cuboid((0, 50, 3), (0, 50, 3), "gold_block")
ROOM = cuboid((-2, 51, 0), (2, 60, 5)) + GOAL
SHAFT = cuboid((-2, 51, 0), (2, 255, 5)) + GOAL
HALL = cuboid((-5000, 51, -5000), (5000, 60, 5000))


def underground(drawing, **more):
    actions = ["move 1", "look -1"]
    return own_mission(drawing, (0.5, 51, 0.5), HANDLERS, actions=actions, **more)


def walk_to_the_gold(env):
    """The frames on the way."""
    first, _ = env.reset(seed=0)
    steps = [env.step(FORWARD) for _ in range(3)]
    assert [step[1:3] for step in steps] == [(0, False), (0, False), (1, True)]
    return np.stack([first, *(step[0] for step in steps)])


def sphere(y, radius):
    return f'<DrawSphere x="0" y="{y}" z="0" radius="{radius}" type="air"/>'


def line(start, end):
    return cuboid(start, end).replace("Cuboid", "Line")


@pytest.mark.parametrize(
    "air",
    [
        pytest.param(cuboid((-2, 51, 0), (2, 2_000_000_000, 5)), id="a shaft"),
        pytest.param(cuboid((-9000, 227, -9000), (9000, 255, 9000)), id="the sky"),
        pytest.param(cuboid((-9000, 10, -9000), (9000, 40, 9000)), id="a sealed cave"),
        pytest.param(cuboid((-9000, 70, -9000), (9000, 255, 9000)), id="a quarry overhead"),
        pytest.param(sphere(1070, 1000), id="a sphere"),
        pytest.param(line((0, 51, 0), (0, 51, -2_000_000_000)), id="a line too low to enter"),
        pytest.param(line((0, 60, 0), (9000, 255, 9000)), id="a line out of reach"),
        pytest.param('<DrawBlock x="9000" y="51" z="0" type="air"/>', id="a block"),
    ],
)
def test_air_out_of_reach_leaves_the_episode_as_it_was(air):
    expected = walk_to_the_gold(underground(ROOM))
    env = underground(air + ROOM)
    assert (walk_to_the_gold(env) != expected).any(-1).mean() < 0.002  # rounding, at edges
    assert env.unwrapped.simulator.blocks.size < 3_000_000


def test_preview_draws_a_room_that_is_open_to_the_sky(cli):
    underground(SHAFT)
    assert "Written to" in cli("preview --xml mission.xml --out shaft.png").out


def test_the_sky_shows_at_the_top_of_a_shaft():
    env = underground(cuboid((-20, 51, -20), (20, 255, 20)), size=100)
    env.reset()
    env.step(LOOK_UP)
    # The rim is 174.38 above the eye and 20.5 aside: 50 × 20.5 / (174.38 tan 35°) = 8.4 pixels.
    assert (env.step(LOOK_UP)[0] == SKY).all(-1).sum() == 16 * 16


def test_a_level_view_shows_a_tall_wall_to_its_top():
    env = underground(cuboid((-2, 51, 0), (2, 255, 250)), size=101)
    # The rim is 174.38 above the eye and 250.5 ahead, just over the top row's slope of 0.693.
    assert not (env.reset()[0][:, 50] == SKY).all(-1).any()


def test_a_player_high_above_the_lowest_block_sees_the_ground():
    frame, _ = own_mission(GOAL, size=84).reset()
    assert (frame[:42] == SKY).all()
    assert (frame[43:] != SKY).any(-1).all()


@pytest.mark.parametrize(("top", "plays"), [(52, True), (51, False)])
def test_a_fence_of_two_blocks_keeps_a_hall_out_of_reach(top, plays):
    fenced = f"{HALL}\n{cuboid((-3, 51, -1), (3, top, 6), 'glass')}{ROOM}"
    if plays:
        walk_to_the_gold(underground(fenced))
        return
    with pytest.raises(UserError, match="line 2: DrawCuboid"):
        underground(fenced)


def test_a_time_limit_keeps_the_far_side_of_a_hall_out_of_reach():
    walk_to_the_gold(underground(HALL + GOAL, server='<ServerQuitFromTimeUp timeLimitMs="9000"/>'))


def test_a_maze_plays_under_the_air_that_it_clears_by_default():
    roles = {"Start": "grass", "End": "gold_block", "Path": "sand", "Floor": "lava", "Gap": "air"}
    blocks = "".join(f'<{role}Block type="{block}"/>' for role, block in roles.items())
    maze = f"<SizeAndPosition/><Seed>1</Seed><GapProbability>0</GapProbability>{blocks}"
    env = own_mission(server=f"<MazeDecorator>{maze}</MazeDecorator>", actions=["turn"])
    env.reset()
    assert env.step(0)[1:4] == (0, False, False)


@pytest.mark.parametrize(
    ("shape", "element"),
    [
        pytest.param(cuboid((0, 51, 0), (0, 52, 900)), "DrawCuboid", id="a tunnel"),
        pytest.param(cuboid((0, 40, 0), (900, 40, 0), "sand"), "DrawCuboid", id="blocks"),
        pytest.param(cuboid((9, 40, 0), (9, 900, 0), "sand"), "DrawCuboid", id="a tower"),
        pytest.param(sphere(-150, 210), "DrawSphere", id="a cavern"),
    ],
)
def test_what_is_too_big_is_refused_by_element_and_line(shape, element):
    sealed = cuboid((5000, 51, 0), (5009, 60, 9))
    with pytest.raises(UserError, match=rf"mission.xml, line 3: {element} makes the world span"):
        underground(f"{sealed}{ROOM}\n{shape}")


def test_on_the_open_plain_a_far_pit_can_be_reached_and_a_cave_cannot():
    own_mission(cuboid((900, 200, 0), (909, 225, 9)))
    with pytest.raises(UserError, match="line 2: DrawCuboid"):
        own_mission(cuboid((900, 200, 0), (909, 226, 9)))
