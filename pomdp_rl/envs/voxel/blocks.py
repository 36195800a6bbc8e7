"""The blocks that the simulator knows, and their textures, which are drawn here by rule."""

from functools import cache

import numpy as np

from pomdp_rl.core.errors import UserError

TEXELS = 16  # a side
BLUR_LEVELS = 5  # level k averages squares of 2^k texels

Colour = tuple[int, int, int]


def _mix(dark: Colour, light: Colour, share: np.ndarray) -> np.ndarray:
    return np.array(dark) + share[..., None] * (np.array(light) - np.array(dark))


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


# Air and lava come first: the kernels know them as 0 and 1, and treat the rest as solid.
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
}
BLOCK_IDS = {name: index for index, name in enumerate(_TEXTURES)}


def block_id(name: str) -> int:
    if name not in BLOCK_IDS:
        raise UserError(f"The simulator has no block {name!r}. It has: {', '.join(BLOCK_IDS)}.")
    return BLOCK_IDS[name]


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
