"""What Malmo demands of the elements that the missions here use: order, counts and values.

Malmo's schemas are not shipped. Where ``MALMO_XSD_PATH`` names them, they are applied as well.
"""

import os
import re
from functools import cache
from pathlib import Path

from lxml import etree

NAMESPACE = "http://ProjectMalmo.microsoft.com"
WHOLE, DECIMAL, SWITCH, TEXT = r"-?\d+", r"-?\d+(\.\d+)?", "true|false", "(?s:.*)"
PORTS = "MissionControl", "Video", "Depth", "Luminance", "Observations", "Rewards", "ColourMap"

# Children in this order, as a pattern over their names.
ORDERED = {
    "MissionInit": "Mission ExperimentUID ClientRole ClientAgentConnection",
    "ClientAgentConnection": "ClientIPAddress ClientMissionControlPort ClientCommandsPort "
    "AgentIPAddress " + " ".join(f"Agent{x}Port" for x in PORTS),
    "Mission": "About ModSettings? ServerSection AgentSection",
    "About": "Summary",
    "ServerSection": "ServerInitialConditions? ServerHandlers",
    "ServerHandlers": "FlatWorldGenerator (DrawingDecorator|MazeDecorator|ClassroomDecorator)* "
    "(ServerQuitFromTimeUp|ServerQuitWhenAnyAgentFinishes)*",
    "DrawingDecorator": "(DrawBlock|DrawCuboid|DrawLine|DrawSphere|DrawItem)*",
    "ClassroomDecorator": "specification",
    "specification": "width height length pathLength divisions horizontalObstacles "
    "verticalObstacles hintLikelihood",
    "Waypoints": "WaypointBlock",
    "AgentSection": "Name AgentStart AgentHandlers",
    "AgentStart": "Placement? Inventory?",
    "VideoProducer": "Width Height",
    "DiscreteMovementCommands": "ModifierList?",
    "ContinuousMovementCommands": "ModifierList?",
    "ModifierList": "command*",
    "RewardForMissionEnd": "Reward+",
    "RewardForTouchingBlockType": "Block+",
    "RewardForReachingPosition": "Marker+",
    "AgentQuitFromTouchingBlockType": "Block+",
    "AgentQuitFromReachingPosition": "Marker+",
    "AgentQuitFromReachingCommandQuota": "Quota*",
}
# Children in any order, each at most once. A ! marks what is required.
UNORDERED = {
    "ModSettings": "MsPerTick PrioritiseOffscreenRendering",
    "ServerInitialConditions": "Time Weather AllowSpawning",
    "Time": "StartTime AllowPassageOfTime",
    "divisions": "southNorth! eastWest! aboveBelow!",
    "horizontalObstacles": "gap! bridge! door! puzzle! jump!",
    "verticalObstacles": "stairs! ladder! jump!",
    "MazeDecorator": "Seed! MaterialSeed AllowDiagonalMovement! SizeAndPosition! GapProbability! "
    "StartBlock! EndBlock! PathBlock! FloorBlock! GapBlock! OptimalPathBlock SubgoalBlock "
    "Waypoints AddQuitProducer AddNavigationObservations",
    "AgentHandlers": "VideoProducer ObservationFromFullStats DiscreteMovementCommands "
    "ContinuousMovementCommands MissionQuitCommands RewardForSendingCommand RewardForMissionEnd "
    "RewardForTouchingBlockType RewardForReachingPosition RewardForTimeTaken AgentQuitFromTimeUp "
    "AgentQuitFromTouchingBlockType AgentQuitFromReachingPosition "
    "AgentQuitFromReachingCommandQuota",
}
COLUMN, CORNERS = "type colour height heightVariance", "x1! y1! z1! x2! y2! z2! type! colour"
ATTRIBUTES = {
    "MissionInit": "SchemaVersion PlatformVersion",
    "FlatWorldGenerator": "generatorString",
    "DrawBlock": "x! y! z! type! colour",
    "DrawItem": "x! y! z! type!",
    "DrawSphere": "x! y! z! radius! type!",
    **dict.fromkeys(["DrawCuboid", "DrawLine"], CORNERS),
    "ClassroomDecorator": "seed palette",
    "SizeAndPosition": "width length height scale xOrigin yOrigin zOrigin",
    "GapProbability": "variance",
    **{f"{x}Block": f"{COLUMN} fixedToEdge!" for x in ("Start", "End")},
    **{f"{x}Block": COLUMN for x in ("Path", "Floor", "Gap", "OptimalPath", "Subgoal", "Waypoint")},
    "Waypoints": "quantity!",
    "AddQuitProducer": "description",
    **dict.fromkeys(["ServerQuitFromTimeUp", "AgentQuitFromTimeUp"], "timeLimitMs! description"),
    "AgentSection": "mode",
    "Placement": "x! y! z! yaw pitch",
    "VideoProducer": "want_depth",
    "DiscreteMovementCommands": "autoJump autoFall",
    "ContinuousMovementCommands": "turnSpeedDegs",
    "ModifierList": "type",
    "RewardForSendingCommand": "reward",
    "RewardForMissionEnd": "rewardForDeath dimension",
    "RewardForTimeTaken": "initialReward! delta! density!",
    "Reward": "description! reward!",
    "Block": "type! colour description reward behaviour cooldownInMs",
    "Marker": "x! y! z! tolerance description reward oneshot",
    "AgentQuitFromReachingCommandQuota": "total description",
    "Quota": "commands! quota! description",
}
# Of attributes and of elements' text. Any other is free.
VALUES = {
    WHOLE: "x1 y1 z1 x2 y2 z2 radius width height length scale total quota dimension seed Width "
    "Height MsPerTick StartTime ClientRole pathLength " + " ".join(f"Agent{x}Port" for x in PORTS),
    DECIMAL: "x y z yaw pitch reward rewardForDeath initialReward delta tolerance timeLimitMs "
    "turnSpeedDegs GapProbability hintLikelihood",
    SWITCH: "want_depth autoJump autoFall oneshot fixedToEdge AllowSpawning AllowPassageOfTime",
    r"random|\d{1,10}": "Seed MaterialSeed",
    "Survival|Adventure": "mode",
}
PATTERNS = {name: pattern for pattern, names in VALUES.items() for name in names.split()}


def faults_of(root):
    """The names of the elements that Malmo would reject, and then its schemas' complaints."""
    faults = [etree.QName(x).localname for x in root.iter(etree.Element) if not _is_valid(x)]
    if (schema := _schema()) and not schema.validate(root):
        faults.append(str(schema.error_log))
    return faults


def _is_valid(element):
    tag = etree.QName(element)
    name, text = tag.localname, (element.text or "").strip()
    children = [etree.QName(x).localname for x in element.iterchildren(etree.Element)]
    attributes = {key: x for key, x in element.items() if not key.startswith("{")}
    if name in ORDERED:
        pattern = re.sub(r"\w+", r"(?:<\g<0>>)", ORDERED[name]).replace(" ", "")
        has_its_children = re.fullmatch(pattern, "".join(f"<{x}>" for x in children))
    else:
        has_its_children = _are_among(children, UNORDERED.get(name, ""))
    values = [(name, text), *attributes.items()]
    return (
        tag.namespace == NAMESPACE
        and has_its_children
        and _are_among([*attributes], ATTRIBUTES.get(name, ""))
        and all(re.fullmatch(PATTERNS.get(key, TEXT), x) for key, x in values)
    )


def _are_among(names, listed):
    required, allowed = re.findall(r"(\w+)!", listed), re.findall(r"\w+", listed)
    return len({*names}) == len(names) and {*required} <= {*names} <= {*allowed}


@cache
def _schema():
    folder = os.environ.get("MALMO_XSD_PATH")
    return folder and etree.XMLSchema(etree.parse(Path(folder, "MissionInit.xsd")))
