import pytest
from lxml import etree

from pomdp_rl import UserError
from pomdp_rl.envs.minecraft.env import VoxelEnv
from pomdp_rl.envs.minecraft.missions.description import Classroom, Cuboid, Limit, Mission, Touch
from pomdp_rl.envs.minecraft.missions.parser import read_mission
from tests.support.malmo_format import faults_of
from tests.support.paths import MISSIONS, SAMPLES

LEVEL_4 = (MISSIONS / "level_4.xml").read_text(encoding="utf-8")
LAST_HANDLER = "<ServerQuitWhenAnyAgentFinishes/>"


def read(text, folder, encoding="utf-8"):
    (folder / "mission.xml").write_bytes(text.encode(encoding))
    return read_mission(folder / "mission.xml")


def drawing(shapes):
    return f"<DrawingDecorator>{shapes}</DrawingDecorator>"


def test_a_level_reads_as_written():
    assert read_mission(MISSIONS / "level_4.xml") == Mission(
        layers=("bedrock", *["stone"] * 220, *["dirt"] * 5, "grass"),
        decorators=(Classroom(7, 7, 23, 2, (2, 0, 0), (1, 1, 0, 0, 0), 1.0, None),),
        start=(0.5, 56.0, 0.5),
        yaw=0.0,
        pitch=0.0,
        aspect_ratio=4 / 3,
        movement="grid",
        turn_degrees_per_second=180.0,
        command_reward=-0.001,
        death_reward=-1.0,
        touches=(Touch(("gold_block",), 1.0),),
        tick_limit=Limit(900, -1.0),
        command_limit=None,
    )


def test_a_cuboids_corners_come_in_any_order(tmp_path):
    cuboid = '<DrawCuboid x1="3" y1="55" z1="1" x2="1" y2="56" z2="0" type="lava"/>'
    mission = read(LEVEL_4.replace(LAST_HANDLER, drawing(cuboid)), tmp_path)
    assert mission.decorators[-1] == Cuboid((1, 55, 0), (3, 56, 1), "lava")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    text = LEVEL_4.replace("\n", "\r\n").replace("UTF-8", encoding.removesuffix("-sig"))
    assert read(text, tmp_path, encoding) == read(LEVEL_4, tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (LAST_HANDLER, "<DefaultWorldGenerator/>", "line 37: DefaultWorldGenerator is not supp"),
        ("<width>7", "<width>seven", "line 20: width has the invalid value 'seven'"),
        ("<width>7", "<width>51", "from 7 to 50"),
        ("<door>0", "<door>1", "only gaps and bridges"),
        (' timeLimitMs="45000"', "", "needs the attribute timeLimitMs"),
        ("</Mission>", "", "Cannot read the mission"),
        (LAST_HANDLER, drawing('<DrawBlock x="0" y="55" z="0" type="tnt"/>'), "no block 'tnt'"),
        (LAST_HANDLER, drawing('<DrawBlock x="999" y="55" z="0" type="log"/>'), "the limit is"),
    ],
)
def test_what_cannot_be_played_is_refused_by_name(tmp_path, old, new, message):
    with pytest.raises(UserError, match=message):
        VoxelEnv(read(LEVEL_4.replace(old, new), tmp_path), size=8).reset()


@pytest.mark.parametrize(
    "path", sorted([*MISSIONS.glob("*.xml"), *SAMPLES.glob("playable/*")]), ids=lambda x: x.name
)
def test_bundled_and_sample_missions_are_valid_for_malmo(path):
    assert faults_of(etree.parse(path).getroot()) == []


@pytest.mark.parametrize(
    ("old", "new", "element"),
    [
        ("<FlatWorldGenerator", f"{LAST_HANDLER}<FlatWorldGenerator", "ServerHandlers"),
        ("<AgentHandlers>", "<AgentHandlers><DiscreteMovementCommands/>", "AgentHandlers"),
        ("<Name>Agent</Name>", "", "AgentSection"),
        (' timeLimitMs="45000"', "", "ServerQuitFromTimeUp"),
        ('"45000"', '"4.5e4"', "ServerQuitFromTimeUp"),
        ("<Placement", '<Placement roll="0"', "Placement"),
        ("<width>7", "<width>7.0", "width"),
        ("ProjectMalmo", "Elsewhere", "Mission"),
    ],
)
def test_the_check_of_malmos_format_can_fail(old, new, element):
    assert old in LEVEL_4
    assert faults_of(etree.fromstring(LEVEL_4.replace(old, new).encode()))[0] == element
