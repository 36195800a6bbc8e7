"""Which of Malmo's elements are played, which are passed over, and which are refused."""

from pomdp_rl.core.errors import did_you_mean, nearest
from pomdp_rl.envs.minecraft.missions.nodes import Node, boolean, is_typo, ticks, whole

_DAY_TICKS, _NIGHT = 24_000, range(13_000, 23_000)

# The children of each element that could hold something which changes the task.
_ACCEPTED = {
    "Mission": "About ModSettings ServerSection AgentSection",
    "ServerSection": "ServerInitialConditions ServerHandlers",
    "ServerInitialConditions": "Time Weather AllowSpawning AllowedMobs",
    "ServerHandlers": "FlatWorldGenerator DrawingDecorator ClassroomDecorator MazeDecorator "
    "ServerQuitFromTimeUp ServerQuitWhenAnyAgentFinishes",
    "DrawingDecorator": "DrawBlock DrawCuboid DrawSphere DrawLine DrawItem DrawSign",
    "ClassroomDecorator": "specification",
    "MazeDecorator": "SizeAndPosition Seed MaterialSeed GapProbability AllowDiagonalMovement "
    "StartBlock EndBlock PathBlock FloorBlock GapBlock OptimalPathBlock SubgoalBlock Waypoints "
    "AddQuitProducer AddNavigationObservations",
    "AgentSection": "Name AgentStart AgentHandlers",
    "AgentStart": "Placement Inventory EnderBoxInventory",
    "AgentHandlers": "VideoProducer ObservationFromFullStats DiscreteMovementCommands "
    "ContinuousMovementCommands MissionQuitCommands RewardForSendingCommand RewardForMissionEnd "
    "RewardForTouchingBlockType RewardForReachingPosition RewardForTimeTaken AgentQuitFromTimeUp "
    "AgentQuitFromTouchingBlockType AgentQuitFromReachingPosition "
    "AgentQuitFromReachingCommandQuota",
    "DiscreteMovementCommands": "ModifierList",
    "ContinuousMovementCommands": "ModifierList",
    "ModifierList": "command",
    "RewardForMissionEnd": "Reward",
    "RewardForTouchingBlockType": "Block",
    "RewardForReachingPosition": "Marker",
    "AgentQuitFromTouchingBlockType": "Block",
    "AgentQuitFromReachingPosition": "Marker",
    "AgentQuitFromReachingCommandQuota": "Quota",
}
_OTHER_SENSES = "ObservationFrom", "DepthProducer", "LuminanceProducer", "ColourMapProducer"
_OTHER_COMMANDS = "AbsoluteMovementCommands", "InventoryCommands", "ChatCommands"
_FRAMES_ALONE = "the agent sees first-person RGB frames alone"


def require_playable(root: Node) -> None:
    """Refuse a mission that needs what is not supported, and warn of what is ignored."""
    if root.name != "Mission":
        root.refuse("is no Mission")
    _require_known(root)
    if len(sections := root.all("AgentSection")) > 1:
        sections[1].refuse("is supported only once: there is one agent")
    agent = root.child("AgentSection")
    if (mode := agent.attribute("mode", str, "Survival")) not in ("Survival", "Adventure"):
        agent.refuse(f"supports the modes Survival and Adventure, not {mode}")
    for conditions in root.all("ServerSection", "ServerInitialConditions"):
        _require_no_monsters(conditions, root)
    for inventory in agent.all("AgentStart", "Inventory"):
        if inventory.all("*"):
            inventory.warn("is ignored: no action uses an item")
    for video in agent.all("AgentHandlers", "VideoProducer"):
        if video.attribute("want_depth", boolean, False) or video.attribute("viewpoint", whole, 0):
            video.warn(f"has its depth and viewpoint ignored: {_FRAMES_ALONE}")


def _require_known(node: Node) -> None:
    accepted = _ACCEPTED[node.name].split()
    for child in node.all("*"):
        if child.name in accepted:
            if child.name in _ACCEPTED:
                _require_known(child)
        elif child.name.startswith(_OTHER_SENSES):
            child.warn(f"is ignored: {_FRAMES_ALONE}")
        elif child.name in _OTHER_COMMANDS:
            child.warn("is ignored: the actions are those of movement")
        else:
            hint = did_you_mean(x for x in nearest(child.name, accepted) if is_typo(x, child.name))
            child.refuse(f"is not supported in {node.name}.{hint}")


def _require_no_monsters(conditions: Node, root: Node) -> None:
    spawning = conditions.optional("AllowSpawning")
    if not (spawning and spawning.text(boolean)):
        return
    start = next((x.text(whole) for x in conditions.all("Time", "StartTime")), 0) % _DAY_TICKS
    limits = [x for x in root.all("*", "*", "*") if x.name.endswith("QuitFromTimeUp")]
    duration = min((x.attribute("timeLimitMs", ticks) for x in limits), default=_DAY_TICKS)
    time_passes = all(x.text(boolean) for x in conditions.all("Time", "AllowPassageOfTime"))
    if start in _NIGHT or (time_passes and duration > (_NIGHT.start - start) % _DAY_TICKS):
        spawning.refuse("would bring monsters at night, and mobs are not supported")
    spawning.warn("is ignored by the simulator, which has no mobs")
