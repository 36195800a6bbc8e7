"""A world seen from above, with +z up and +x to the left, as a player at yaw 0 has them."""

import math

import numpy as np
from PIL import Image, ImageDraw

from pomdp_rl.envs.minecraft.blocks import block_colours

CELL_PIXELS = 16
_WALL_SHADE = 0.35
_ARROW = ((0, 0.6), (140, 0.55), (180, 0.15), (220, 0.55))  # degrees from ahead, cells from centre


def draw_map(blocks: np.ndarray, position: np.ndarray, yaw: float) -> np.ndarray:
    """Draw each column's highest block up to the player's head, with walls dark."""
    head = min(math.ceil(position[1]) + 1, blocks.shape[1] - 1)
    downward = blocks[:, head::-1]
    depth = (downward != 0).argmax(1)
    colours = block_colours()[np.take_along_axis(downward, depth[:, None], 1)[:, 0]]
    colours[depth == 0] *= _WALL_SHADE
    cells = colours.astype(np.uint8).transpose(1, 0, 2)[::-1, ::-1]
    picture = Image.fromarray(cells.repeat(CELL_PIXELS, 0).repeat(CELL_PIXELS, 1))

    left, top = blocks.shape[0] - position[0], blocks.shape[2] - position[2]
    corners = [
        (
            (left + reach * math.sin(math.radians(yaw + angle))) * CELL_PIXELS,
            (top - reach * math.cos(math.radians(yaw + angle))) * CELL_PIXELS,
        )
        for angle, reach in _ARROW
    ]
    ImageDraw.Draw(picture).polygon(corners, fill=(20, 70, 255), outline="white")
    return np.asarray(picture)
