"""From the commands that a mission allows to an agent's actions."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

from pomdp_rl.core.errors import UserError, require_one_of
from pomdp_rl.envs.minecraft.missions.description import Command, Mission, Movement
from pomdp_rl.envs.minecraft.missions.nodes import Node, one_of

_COMPASS = "north", "south", "east", "west"
GRID_VERBS = (
    *("move", "turn", "strafe", "look", "jump", "jumpmove", "jumpstrafe"),
    *(f"{verb}{way}" for verb in ("move", "jump") for way in _COMPASS),
)
CONTINUOUS_VERBS = "move", "turn", "strafe", "pitch", "jump", "crouch"
HAND_VERBS = "attack", "use", "jumpuse"
_TWO_WAY = {"move", "turn", "strafe", "look", "pitch", "jumpmove", "jumpstrafe"}
_OTHER_NAME = {"look": "pitch", "pitch": "look"}


def read_commands(handler: Node) -> tuple[Command, ...]:
    """The actions that a handler of movement allows."""
    verbs = GRID_VERBS if handler.name == "DiscreteMovementCommands" else CONTINUOUS_VERBS
    modifier = handler.optional("ModifierList")
    kinds = one_of(("allow-list", "deny-list"))
    allows = bool(modifier and modifier.attribute("type", kinds, "deny-list") == "allow-list")
    listed = {}
    for command in handler.all("ModifierList", "command"):
        listed[verb := command.text(one_of((*verbs, *HAND_VERBS)))] = command
        if allows and verb in HAND_VERBS:
            command.refuse(f"allows {verb}, and the simulator cannot break, place or use blocks")
    if not allows and (left_out := [x for x in ("attack", "use") if x not in listed]):
        handler.warn(f"gives no action for {' or '.join(left_out)}, which the simulator lacks")
    if not (allowed := [verb for verb in verbs if (verb in listed) == allows]):
        handler.refuse("allows no movement")
    return _commands(allowed)


def with_controls(
    mission: Mission, movement: Movement | None, actions: Sequence[str] | None
) -> Mission:
    """Give a user's mission another kind of movement, or only some of its actions."""
    movement = movement or mission.movement
    require_one_of(get_args(Movement), movement=movement)
    own = {command.verb for command in mission.commands}
    kind = GRID_VERBS if movement == "grid" else CONTINUOUS_VERBS
    if not (verbs := [verb for verb in kind if {verb, _OTHER_NAME.get(verb)} & own]):
        raise UserError(f"{mission.name} allows no command that {movement} movement has.")
    commands = _commands(verbs) + tuple(Command(verb, 0) for verb in verbs if movement == "held")
    if actions is not None:
        if not isinstance(actions, list | tuple) or not actions:
            raise UserError(f"actions must be a list such as [move, turn 1], not {actions!r}.")
        commands = tuple(x for text in actions for x in _named(str(text), commands, movement))
    return replace(mission, movement=movement, commands=commands)


def _commands(verbs: Sequence[str]) -> tuple[Command, ...]:
    return tuple(Command(verb, x) for verb in verbs for x in (1, -1)[: 1 + (verb in _TWO_WAY)])


def _named(text: str, allowed: tuple[Command, ...], movement: Movement) -> list[Command]:
    """A verb stands for all its actions. A continuous rate may be anything from −1 to 1."""
    verb, _space, value = " ".join(text.split()).partition(" ")
    found = [command for command in allowed if command.verb == verb]
    if found and not value:
        return found
    if found and re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)", value):
        command = Command(verb, float(value))
        is_rate = movement != "grid" and verb in _TWO_WAY and abs(command.value) <= 1
        if is_rate or command in found:
            return [command]
    raise UserError(f"The mission has no action {text!r}. It has {', '.join(map(str, allowed))}.")
