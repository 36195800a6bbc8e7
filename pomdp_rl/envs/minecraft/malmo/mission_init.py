"""Write the message that starts a mission in the real game."""

import math
from typing import Any

from lxml import etree
from lxml.builder import ElementMaker

from pomdp_rl.envs.minecraft.malmo.endings import Endings
from pomdp_rl.envs.minecraft.malmo.protocol import VERSION
from pomdp_rl.envs.minecraft.missions.description import Mission
from pomdp_rl.envs.minecraft.missions.nodes import TICK_MILLISECONDS, Node, positive
from pomdp_rl.envs.minecraft.missions.parser import MOVEMENT_HANDLERS
from pomdp_rl.envs.minecraft.missions.world_parser import classroom_seed

NAMESPACE = "http://ProjectMalmo.microsoft.com"
MIN_VIDEO_SIDE = 60
WIDTH_MULTIPLE = 4  # the game needs it of a video

_MAKE = ElementMaker(namespace=NAMESPACE, nsmap={None: NAMESPACE})
_CONNECTION = (
    "ClientIPAddress ClientMissionControlPort ClientCommandsPort AgentIPAddress "
    "AgentMissionControlPort AgentVideoPort AgentDepthPort AgentLuminancePort "
    "AgentObservationsPort AgentRewardsPort AgentColourMapPort"
)
# The client keeps these itself. The game would also count commands that only stop a movement, and
# time spent waiting, and their pay would hide that of an ending.
_COUNTERS = (
    *("RewardForSendingCommand", "AgentQuitFromReachingCommandQuota"),
    *("RewardForTimeTaken", "ServerQuitFromTimeUp", "AgentQuitFromTimeUp"),
)


class MissionInit:
    """A mission with our video, movement and pace. ``text`` gives it a layout."""

    def __init__(self, mission: Mission, size: int, ms_per_tick: int | None) -> None:
        self._root = root = Node(_plain(etree.fromstring(mission.xml)), mission.name)
        server = root.child("ServerSection").child("ServerHandlers")
        agent = root.child("AgentSection").child("AgentHandlers")
        video = agent.optional("VideoProducer")
        width, height = (
            video.child(side).text(positive) if video else max(size, MIN_VIDEO_SIDE)
            for side in ("Width", "Height")
        )
        self.width = WIDTH_MULTIPLE * math.ceil(width / WIDTH_MULTIPLE)
        self.height = round(height * self.width / width)  # so that it shows the same view
        self.tick_seconds = self._set_pace(ms_per_tick) / 1000
        for handler in server.all("*") + agent.all("*"):
            if handler.name.endswith("Producer") or handler.name in _COUNTERS + MOVEMENT_HANDLERS:
                handler.element.getparent().remove(handler.element)
        sides = _MAKE.Width(str(self.width)), _MAKE.Height(str(self.height))
        agent.element.append(_MAKE.VideoProducer(*sides, want_depth="false"))
        agent.element.append(_movement(mission, self.tick_seconds))
        self.endings = Endings(server, agent)

        rooms = server.all("ClassroomDecorator")
        self._open_rooms = [x.element for x in rooms if classroom_seed(x) is None]
        seeds = [x for name in ("Seed", "MaterialSeed") for x in server.all("*", name)]
        self._open_seeds = [x.element for x in seeds if x.text(str) == "random"]

    def text(self, experiment: str, seed: int) -> str:
        """The message to send, with ``seed`` in place of each seed that is left open."""
        digits = str(seed % 2**31)
        for element in self._open_rooms:
            element.set("seed", digits)
        for element in self._open_seeds:
            element.text = digits
        addresses = (_MAKE(x, "127.0.0.1" if "IP" in x else "0") for x in _CONNECTION.split())
        message = _MAKE.MissionInit(
            self._root.element,
            _MAKE.ExperimentUID(experiment),
            _MAKE.ClientRole("0"),
            _MAKE.ClientAgentConnection(*addresses),
            SchemaVersion="",
            PlatformVersion=VERSION,
        )
        return etree.tostring(message, encoding="unicode")

    def _set_pace(self, milliseconds: int | None) -> int:
        root = self._root
        own = root.all("ModSettings", "MsPerTick")
        if milliseconds is None:
            return own[0].text(positive) if own else TICK_MILLISECONDS
        if not root.all("ModSettings"):
            root.child("ServerSection").element.addprevious(_MAKE.ModSettings())
        settings = root.child("ModSettings").element
        others = [x.element for x in root.all("ModSettings", "*") if x.name != "MsPerTick"]
        settings[:] = [_MAKE.MsPerTick(str(milliseconds)), *others]
        return milliseconds


def _plain(element: Any) -> Any:
    """A copy in Malmo's namespace with no prefix, whichever the file used."""
    attributes = {name: x for name, x in element.items() if not name.startswith("{")}
    text = (element.text or "").strip()
    return _MAKE(etree.QName(element).localname, attributes, text, *map(_plain, element))


def _movement(mission: Mission, tick_seconds: float) -> Any:
    verbs = dict.fromkeys(command.verb for command in mission.commands)
    allowed = _MAKE.ModifierList(*map(_MAKE.command, verbs), type="allow-list")
    if mission.movement != "grid":
        # Turning follows the wall clock, and walking the ticks.
        speed = f"{mission.turn_degrees_per_second * TICK_MILLISECONDS / 1000 / tick_seconds:f}"
        return _MAKE.ContinuousMovementCommands(allowed, turnSpeedDegs=speed)
    jumps, falls = (str(x).lower() for x in (mission.auto_jump, mission.auto_fall))
    return _MAKE.DiscreteMovementCommands(allowed, autoJump=jumps, autoFall=falls)
