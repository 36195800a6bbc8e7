"""Sample missions, files as people save them, and what is refused."""

import re
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from PIL import Image

from pomdp_rl import UserError
from pomdp_rl.envs.minecraft.user_mission import MissionEnv, user_mission
from tests.support.paths import MISSIONS, SAMPLES
from tests.support.worlds import BOTH_MOVEMENTS, cuboid, own_mission

CLIFF = (MISSIONS / "cliff_walking.xml").read_text(encoding="utf-8")
REFUSED = {"wilderness": "DefaultWorldGenerator", "pasture": "DrawEntity"}


def as_people_save_it(text):
    """Each keeps the lines where they were."""
    text = text.replace("\r\n", "\n")
    declared = re.sub(r'encoding="[^"]*"', 'encoding="UTF-16"', text)
    prefixed = re.sub(r"<(/?)(?=\w)", r"<\1m:", text).replace("xmlns=", "xmlns:m=")
    commented = re.sub(r"(<(?:Width|Seed|command|AgentHandlers)>)", r"\1<!-- é -->", text)
    for contents in [
        text.encode(),
        text.encode("utf-8-sig"),
        declared.encode("utf-16"),
        text.encode("utf-16"),  # Notepad leaves the declaration as it was
        commented.encode(),
        prefixed.encode(),
        text.replace("\n", "\r\n").encode(),
    ]:
        (path := Path("a missión.xml")).write_bytes(contents)
        yield path


def edited(old, new, **keywords):
    assert old in CLIFF
    Path("mission.xml").write_text(CLIFF.replace(old, new), encoding="utf-8")
    return MissionEnv("mission.xml", size=8, **keywords)


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("playable/*")), ids=lambda x: x.stem)
def test_a_sample_mission_plays_however_it_was_saved(path):
    for saved in as_people_save_it(path.read_text(encoding="utf-8")):
        assert user_mission(saved) == user_mission(path)
    env = gymnasium.make("pomdp_rl/Mission-v0", xml=path, size=16)
    env.action_space.seed(0)
    frames = {env.reset(seed=0)[0].tobytes()}
    for _ in range(200):
        frame, _, terminated, truncated, info = env.step(env.action_space.sample())
        frames.add(frame.tobytes())
        if (terminated or truncated) and len(frames) > 5:
            break
        if terminated or truncated:
            env.reset()
    assert "is_success" in info
    assert len(frames) > 5


@pytest.mark.parametrize(("name", "element"), REFUSED.items())
def test_a_refusal_names_the_element_and_its_line(name, element):
    text = (SAMPLES / f"refused/{name}.xml").read_text(encoding="utf-8")
    line = text[: text.index(f"<{element}")].count("\n") + 1
    for saved in as_people_save_it(text):
        with pytest.raises(UserError, match=f"line {line}: {element} is not supported"):
            MissionEnv(saved)


def test_the_causeway_is_won_by_its_known_route():
    env = MissionEnv(SAMPLES / "playable/causeway.xml", size=8)
    names = [*map(str, env.simulator.commands)]
    env.reset()
    route = [*["moveeast 1"] * 2, *["movesouth 1"] * 3, "movewest 1"]
    steps = [env.step(names.index(command)) for command in route]
    assert [step[1] for step in steps] == [-2] * 5 + [50 - 2]
    assert steps[-1][2:] == (True, False, {"is_success": True})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("</AgentSection>", "</AgentSection><AgentSection/>", "line 58: AgentSection .* one agent"),
        ("<AgentHandlers>", "<AgentHandlers><SimpleCraftCommands/>", "line 35: SimpleCraftComm"),
        ('type="diamond_block"/>', 'type="wooden_door"/>', "line 23: DrawBlock .* 'wooden_door'"),
        ("<command>move", "<command>attack", "allows attack"),
        ("<RewardForSendingCommand", "<RewardForSendingComand", "mean RewardForSendingCommand"),
        ('reward="-0.01"', 'Reward="-0.01"', "no attribute Reward. Did you mean reward"),
        ('<Block type="diamond_block"', '<Block type="diamond_blok"', "mean diamond_block"),
        ("false</AllowPassageOfTime>\n      </Time>\n      <AllowSpawning>false",
         "true</AllowPassageOfTime></Time><AllowSpawning>true", "monsters at night"),
        ('reward="-0.01"', 'reward="nan"', "invalid value 'nan'"),
        ('mode="Survival"', 'mode="Creative"', "not Creative"),
        ('y="46" z="1.5"', 'y="40" z="1.5"', "line 33: Placement buries the player"),
        ('x2="7"', 'x2="2000000000"', r"line 20: DrawCuboid .* is \(256, 300, 256\)"),
        ("<About>", f"<!--{' ' * 2_000_000}--><About>", "limit of 2,000,000 bytes"),
        ("<Mission ", '<!DOCTYPE Mission [<!ENTITY a "b">]><Mission ', "DOCTYPE"),
    ],
    ids=lambda text: text[:20],
)  # fmt: skip
def test_what_would_change_the_task_or_is_past_a_limit_is_refused(old, new, message):
    with pytest.raises(UserError, match=message):
        edited(old, new)


def test_what_is_cosmetic_changes_nothing():
    torch = '<DrawBlock x="2" y="46" z="2" type="torch"/><DrawItem'
    envs = edited("<DrawItem", torch), edited("</Time>", "</Time><Weather>rain</Weather>")
    assert np.array_equal(*([env.reset()[0], env.step(0)[0]] for env in envs))


@pytest.mark.parametrize(
    ("keywords", "expected"),
    [
        ({}, "move 1, move -1, turn 1, turn -1"),
        ({"actions": ["turn", "move 1"]}, "turn 1, turn -1, move 1"),
        ({"movement": "continuous", "actions": ["turn -0.5"]}, "turn -0.5"),
        ({"movement": "held"}, "move 1, move -1, turn 1, turn -1, move 0, turn 0"),
    ],
)
def test_the_actions_are_those_that_the_mission_allows(keywords, expected):
    assert ", ".join(map(str, edited("", "", **keywords).simulator.commands)) == expected
    with pytest.raises(UserError, match="no action 'strafe 1'"):
        edited("", "", **keywords | {"actions": ["strafe 1"]})


@pytest.mark.parametrize(
    ("movement", "actions"),
    [
        (None, "0 = turn 1, 1 = turn -1"),
        ("held", "0 = turn 1, 1 = turn -1, 2 = turn 0"),
        ("grid", "0 = move 1, 1 = move -1"),
    ],
)
def test_movement_chooses_between_two_handlers(cli, movement, actions):
    own_mission(handlers=BOTH_MOVEMENTS)
    output = cli("preview --xml mission.xml --out a.png", f"--movement {movement}" * bool(movement))
    assert f"Actions: {actions}\n" in output.out


def test_the_chosen_handler_brings_its_settings():
    ledge = cuboid((0, 227, 1), (0, 227, 1), "gold_block")
    rule = '<Marker x="0.5" y="228" z="1.5" tolerance="0.1" reward="1"/>'
    handlers = f"{BOTH_MOVEMENTS}<RewardForReachingPosition>{rule}</RewardForReachingPosition>"
    env = own_mission(ledge, handlers=handlers, movement="grid")
    env.reset()
    assert env.step(0)[1] == 1  # by autoJump
    env = own_mission(ledge, handlers=handlers, movement="continuous")
    first, _ = env.reset()
    views = [env.step(0)[0] for _ in range(4)]  # 360° a second is a full turn in four steps
    assert [np.array_equal(view, first) for view in views] == [False, False, False, True]


def test_it_needs_a_file():
    with pytest.raises(UserError, match=r"data\.env_kwargs\.xml"):
        gymnasium.make("pomdp_rl/Mission-v0")


def test_preview_draws_four_views_and_a_map(cli):
    output = cli(["preview", "--xml", str(MISSIONS / "cliff_walking.xml"), "--out", "a/b.png"])
    assert "2 = turn 1" in output.out
    sheet, env = np.array(Image.open("a/b.png")), MissionEnv(MISSIONS / "cliff_walking.xml")
    env.reset()
    assert np.array_equal(sheet[22:262, 8:248], env.simulator.picture(0, 240))
    env.step(2)
    assert np.array_equal(sheet[22:262, 256:496], env.simulator.picture(0, 240))
    assert "Cannot read the mission" in cli("preview --xml no.xml --out b.png", status=2).err
