"""The blocks that the simulator knows, and their textures, which are drawn here by rule."""

from collections.abc import Sequence
from functools import cache

import numpy as np

TEXELS = 16  # a side
BLUR_LEVELS = 5  # level k averages squares of 2^k texels

Colour = tuple[int, int, int]


def _mix(dark: Colour, light: Colour, share: np.ndarray) -> np.ndarray:
    return np.array(dark) + share[..., None] * (np.array(light) - np.array(dark))


@cache
def _patches(seed: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Split a repeating tile into patches: a number in [0, 1) for each, and their borders."""
    random = np.random.RandomState(seed)  # its stream is frozen, so textures never change
    centres = random.uniform(0, TEXELS, (count, 2))
    offset = np.abs(np.indices((TEXELS, TEXELS)).transpose(1, 2, 0)[:, :, None] - centres)
    distance = np.linalg.norm(np.minimum(offset, TEXELS - offset), axis=-1)
    nearest, second = np.moveaxis(np.sort(distance)[..., :2], -1, 0)
    return random.permutation(count)[distance.argmin(-1)] / count, second - nearest < 0.8


def _grain(dark: Colour, light: Colour) -> np.ndarray:
    return _mix(dark, light, _patches(seed=1, count=90)[0])


def _cobbles() -> np.ndarray:
    tone, mortar = _patches(seed=2, count=9)
    return np.where(
        mortar[..., None], (120, 117, 110), _mix((142, 139, 131), (170, 167, 158), tone)
    )


def _ore(metal: Colour) -> np.ndarray:
    tone, border = _patches(seed=3, count=16)
    nugget = (tone < 0.7) & ~border
    return np.where(nugget[..., None], metal, _grain((135, 130, 118), (160, 155, 140)))


def _polished(dark: Colour, light: Colour) -> np.ndarray:
    row, column = np.indices((TEXELS, TEXELS))
    sheen = 0.8 + 0.2 * np.cos((row + column) / 2.5)
    frame = (row % (TEXELS - 1) == 0) | (column % (TEXELS - 1) == 0)
    return _mix(dark, light, np.where(frame, 0.0, sheen))


def _darker(colour: Colour) -> Colour:
    red, green, blue = (channel * 4 // 5 for channel in colour)
    return red, green, blue


def _plain(colour: Colour) -> np.ndarray:
    return _grain(_darker(colour), colour)


DYES = {
    "WHITE": (235, 235, 235),
    "ORANGE": (235, 130, 50),
    "MAGENTA": (190, 75, 200),
    "LIGHT_BLUE": (105, 150, 220),
    "YELLOW": (230, 215, 45),
    "LIME": (90, 200, 45),
    "PINK": (235, 140, 165),
    "GRAY": (70, 70, 70),
    "SILVER": (160, 165, 165),
    "CYAN": (45, 125, 150),
    "PURPLE": (130, 60, 185),
    "BLUE": (45, 60, 165),
    "BROWN": (95, 60, 35),
    "GREEN": (70, 95, 35),
    "RED": (165, 50, 45),
    "BLACK": (28, 25, 25),
}
_DYED = {  # the material's own colour, and the dye's share
    "wool": ((255, 255, 255), 1.0),
    "stained_glass": ((215, 230, 245), 0.7),
    "stained_hardened_clay": ((140, 90, 65), 0.55),
}
_ORES = {
    "iron": (215, 175, 145),
    "coal": (40, 40, 40),
    "lapis": (30, 70, 190),
    "diamond": (95, 235, 240),
    "redstone": (225, 15, 15),
    "emerald": (25, 215, 95),
    "quartz": (235, 225, 215),
}
_POLISHED = {
    "iron_block": (235, 235, 235),
    "coal_block": (30, 30, 30),
    "quartz_block": (245, 240, 232),
    "purpur_block": (180, 130, 180),
    "stonebrick": (135, 135, 135),
    "brick_block": (165, 100, 85),
    "nether_brick": (55, 28, 33),
    "end_bricks": (232, 236, 175),
    "double_stone_slab": (175, 175, 175),
    "beacon": (130, 235, 230),
    "sea_lantern": (195, 220, 210),
    "redstone_lamp": (95, 60, 35),
    "lit_redstone_lamp": (225, 165, 95),
}
_PLAIN = {
    "planks": (180, 145, 90),
    "bookshelf": (135, 100, 65),
    "log": (115, 90, 55),
    "log2": (100, 92, 82),
    "leaves": (60, 120, 35),
    "leaves2": (70, 115, 30),
    "sand": (228, 218, 170),
    "red_sandstone": (185, 95, 35),
    "gravel": (140, 132, 130),
    "clay": (168, 175, 188),
    "hardened_clay": (160, 100, 72),
    "obsidian": (32, 24, 48),
    "glowstone": (250, 210, 125),
    "snow": (250, 255, 255),
    "sponge": (210, 210, 90),
    "netherrack": (125, 58, 55),
    "end_stone": (228, 230, 170),
    "prismarine": (105, 175, 155),
    "mycelium": (125, 110, 118),
    "pumpkin": (210, 130, 25),
    "lit_pumpkin": (240, 175, 40),
    "melon_block": (150, 160, 40),
    "hay_block": (185, 155, 22),
    "bone_block": (228, 224, 205),
}

# Checkpoints and the kernels know blocks by their places here, so new ones go last.
_TEXTURES = {
    "air": _grain((137, 168, 252), (137, 168, 252)),  # seen only as sky
    "lava": _mix((225, 50, 5), (255, 150, 20), _patches(seed=4, count=30)[0] ** 3),
    "stone": _grain((120, 120, 120), (142, 142, 142)),
    "cobblestone": _cobbles(),
    "gold_block": _polished((220, 170, 10), (255, 240, 50)),
    "gold_ore": _ore((255, 220, 50)),
    "bedrock": _grain((40, 40, 40), (110, 110, 110)),
    "dirt": _grain((110, 78, 52), (145, 105, 72)),
    "grass": _grain((80, 130, 55), (110, 165, 75)),
    "sandstone": _grain((205, 193, 140), (225, 215, 165)),
    "diamond_block": _polished((60, 190, 190), (150, 245, 240)),
    "emerald_block": _polished((20, 150, 60), (70, 225, 110)),
    "redstone_block": _polished((130, 15, 5), (215, 35, 15)),
    "lapis_block": _polished((25, 45, 120), (45, 85, 200)),
    "water": _grain((40, 70, 200), (60, 100, 235)),
    "glass": _plain((200, 225, 230)),  # this and the next are solid, and show only on maps
    "barrier": _plain((200, 225, 230)),
    "mossy_cobblestone": _cobbles() * (0.7, 0.95, 0.7),
    **{f"{name}_ore": _ore(colour) for name, colour in _ORES.items()},
    **{name: _polished(_darker(colour), colour) for name, colour in _POLISHED.items()},
    **{name: _plain(colour) for name, colour in _PLAIN.items()},
    **{
        f"{name}:{dye}": _plain(colour) * share + np.multiply(tint, 1 - share)
        for name, (tint, share) in _DYED.items()
        for dye, colour in DYES.items()
    },
}
BLOCK_IDS = {name: index for index, name in enumerate(_TEXTURES)}
BLOCK_NAMES = frozenset(name.partition(":")[0] for name in _TEXTURES)

# They neither block nor harm, so they are left out.
_ORNAMENTS = (
    "torch redstone_torch unlit_redstone_torch redstone_wire sapling tallgrass deadbush vine reeds "
    "yellow_flower red_flower brown_mushroom red_mushroom double_plant wheat carrots potatoes "
    "beetroots standing_sign wall_sign standing_banner wall_banner rail"
)
ORNAMENTS = frozenset(_ORNAMENTS.split())
_ALIASES = {"flowing_lava": "lava", "flowing_water": "water", "lit_redstone_ore": "redstone_ore"}


def drawn_as(name: str, dye: str = "WHITE") -> str | None:
    """The simulator's block for one of Minecraft's, if it has one. Most blocks take no dye."""
    name = "air" if name in ORNAMENTS else _ALIASES.get(name, name)
    return next((x for x in (name, f"{name}:{dye}") if x in BLOCK_IDS), None)


def matching(name: str, dyes: Sequence[str]) -> list[str]:
    """The simulator's blocks that a rule names. One that it lacks cannot be in the world."""
    name = _ALIASES.get(name, name)
    names = [f"{name}:{dye}" for dye in dyes or DYES] + [name] * (not dyes)
    return [x for x in names if x in BLOCK_IDS]


@cache
def block_colours() -> np.ndarray:
    """``(block, 3)``: the mean of each texture."""
    return np.stack(list(_TEXTURES.values())).mean((1, 2))


@cache
def texture_atlas() -> np.ndarray:
    """Flat ``(block, blur level, row, column)`` texels, each packed as 0x00BBGGRR."""
    textures = np.stack(list(_TEXTURES.values()))
    levels = []
    for level in range(BLUR_LEVELS):
        side = 1 << level
        squares = textures.reshape(-1, TEXELS // side, side, TEXELS // side, side, 3)
        levels.append(squares.mean((2, 4)).repeat(side, 1).repeat(side, 2))
    channels = np.stack(levels, 1).round().astype(np.uint32)
    return (channels[..., 0] | channels[..., 1] << 8 | channels[..., 2] << 16).ravel()
