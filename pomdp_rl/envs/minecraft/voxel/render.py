"""Draw first-person frames: find the texel that each ray hits, light it, and average into pixels.

A level camera sees each column of the picture in one vertical plane, so one walk over the floor
plan serves the whole column. A tilted camera takes a ray for each pixel, several times slower. So
does whatever a level camera sees above the layers that the walk covers.

A hit is 32 bits: the texel's place in the atlas, under a top byte that says how dark it is. So 0
is the sky. Loops over rows are 32-bit and free of jumps and lookups, which lets them vectorise.

Numba's cache notices changes to this file only, so its kernels call nothing outside it.
"""

import math
from typing import Any

import numpy as np
from numba import njit

EYE_HEIGHT = 1.62
MIN_RAYS = 48  # a side; smaller frames average several rays a pixel, or thin things would flicker

_TAN_HALF_VIEW = math.tan(math.radians(70 / 2))
_FAR = 256.0
_WALKED_LAYERS = 62  # a column of cells is kept in the bits of one integer
_X_FACE, _Y_FACE, _Z_FACE = range(3)
_AIR, _LAVA, _GLASS, _BARRIER = 0, 1, 15, 16
_TEXELS, _BLUR_LEVELS = 16, 5
_NEAR_LIGHT, _HALF_LIGHT_DISTANCE = 330, 12.0  # a texture at its own brightness is 256
_DARKNESS = 0xFF000000

Vector = tuple[float, float, float]
Flats = tuple[np.ndarray, np.ndarray]  # for each height and row: depth, lighting

_OPTIONS = {"cache": True, "fastmath": True, "error_model": "numpy"}
# Kernels allocate nothing. Reference counts would cost a third of the speed, and have no public
# switch.
_kernel = njit(**_OPTIONS, _nrt=False)
_inline = njit(**_OPTIONS, _nrt=False, forceinline=True)


@_kernel
def mark_columns(blocks: np.ndarray, columns: np.ndarray) -> None:
    """Sum up each column of cells: a bit for each cell that can be seen, and a hash of them all."""
    for x in range(blocks.shape[0]):
        for z in range(blocks.shape[2]):
            filled = digest = 0
            for y in range(min(blocks.shape[1], _WALKED_LAYERS)):
                filled |= int(_seen(blocks[x, y, z]) != _AIR) << y
                digest = digest * 1_000_003 + blocks[x, y, z]
            columns[x, z, 0], columns[x, z, 1] = filled, digest


@njit(**_OPTIONS)
def render_frames(
    worlds: np.ndarray,
    columns: np.ndarray,
    players: np.ndarray,
    aspect_ratios: np.ndarray,
    atlas: np.ndarray,
    indices: np.ndarray,
    frames: np.ndarray,
) -> None:
    """Draw the view in world ``indices[k]`` into ``frames[k]``, which is height × width × 3."""
    rays_per_pixel = -(-MIN_RAYS // frames.shape[1])
    rows, width = frames.shape[1] * rays_per_pixel, frames.shape[2] * rays_per_pixel
    rises = ((1 - (2 * np.arange(rows) + 1) / rows) * _TAN_HALF_VIEW).astype(np.float32)
    heights = worlds.shape[2], rows
    flats = np.empty(heights, np.float32), np.empty(heights, np.uint32)
    hits, texels = np.empty((width, rows), np.uint32), np.empty((rows, width), np.uint32)
    texel_bytes, colours = texels.ravel().view(np.uint8), np.empty((rows, width, 3), np.uint8)
    for k, index in enumerate(indices):
        blocks, player = worlds[index], players[index]
        eye = player.position[0], player.position[1] + EYE_HEIGHT, player.position[2]
        yaw, pitch = math.radians(player.yaw), math.radians(player.pitch)
        ahead_x, ahead_z = -math.sin(yaw), math.cos(yaw)
        level, down = math.cos(pitch), math.sin(pitch)
        up = ahead_x * down, level, ahead_z * down
        hits.fill(0)
        measured: Any = np.int64(0)  # a literal would have the walk compiled twice
        is_tall = blocks.shape[1] > _WALKED_LAYERS
        size_x, size_y, size_z = blocks.shape
        x, y, z = math.floor(eye[0]), math.floor(eye[1]), math.floor(eye[2])
        # The walk draws only faces that border air, so from inside a liquid it would miss walls.
        is_in_air = _seen(blocks[_clamp(x, size_x), _clamp(y, size_y), _clamp(z, size_z)]) == _AIR
        walks = player.pitch == 0 and is_in_air and not (is_tall and eye[1] >= _WALKED_LAYERS)
        for column in range(width):
            right = ((2 * column + 1) / width - 1) * _TAN_HALF_VIEW * aspect_ratios[index]
            ray = ahead_x * level - ahead_z * right, -down, ahead_z * level + ahead_x * right
            if walks:
                measured = _trace_level_column(
                    blocks, columns[index], eye, ray, rises, flats, measured, hits[column]
                )
            if is_tall or not walks:
                _trace_tilted_column(blocks, eye, ray, up, rises, hits[column])
        _look_up(atlas, hits, texels)
        _light(texels.ravel())
        _pack(texel_bytes, (colours if rays_per_pixel > 1 else frames[k]).ravel())
        if rays_per_pixel > 1:
            _average(colours, rays_per_pixel, frames[k])


@_inline
def _seen(kind: int) -> int:
    return kind * ((kind != _GLASS) & (kind != _BARRIER))


@_inline
def _clamp(index: int, count: int) -> np.uint32:
    # Indices are unsigned throughout, which spares numba's check for negative ones.
    return np.uint32(min(max(index, 0), count - 1))


@_inline
def _crossings(start: float, direction: float) -> tuple[int, int, float, float]:
    """Along one axis: a ray's cell, its step, the depth of its next boundary, and their spacing."""
    cell = math.floor(start)
    spacing = 1 / max(abs(direction), 1e-9)
    if direction > 0:
        return cell, 1, (cell + 1 - start) * spacing, spacing
    return cell, -1, (start - cell) * spacing, spacing


@_inline
def _row_below(rise: float, rows: int) -> np.uint32:
    """The first row whose ray climbs no more than ``rise`` for each unit of depth."""
    return np.uint32(np.ceil(min(max((1 - rise / _TAN_HALF_VIEW) * rows / 2 - 0.5, 0.0), rows)))


@_inline
def _texel(coordinate: float) -> np.int32:
    return np.int32(coordinate * np.float32(_TEXELS)) & (_TEXELS - 1)


@_inline
def _lighting(depth: float, face: int, facing: float, rows: int) -> int:
    """The bits of a hit that blur and darken it. ``facing`` is the ray along the face's axis."""
    # Blur the texture by how many texels the ray covers, which grows on a slanting face.
    covered = depth * (_TEXELS * 2 * _TAN_HALF_VIEW / rows) / math.sqrt(abs(facing) + 1e-6)
    blur = (covered > 1) + (covered > 2) + (covered > 4) + (covered > 6)
    # Minecraft's shade for each face. Light fades with depth, which makes openings stand out.
    shade = 0.6 if face == _X_FACE else 0.8 if face == _Z_FACE else 1.0 if facing < 0 else 0.5
    light = min(int(_NEAR_LIGHT * shade / (1 + depth / _HALF_LIGHT_DISTANCE)), 256)
    return (256 - light) << 24 | blur * _TEXELS**2


@_inline
def _surface(kind: int, lighting: int) -> int:
    """A hit on a block's first texel. Lava and the sky give their own light."""
    return kind * _BLUR_LEVELS * _TEXELS**2 + (lighting & (~_DARKNESS if kind <= _LAVA else -1))


@_kernel
def _trace_level_column(
    blocks: np.ndarray,
    columns: np.ndarray,
    eye: Vector,
    ray: Vector,
    rises: np.ndarray,
    flats: Flats,
    measured: int,
    hits: np.ndarray,
) -> int:
    """Walk the floor plan from near to far, filling rows wherever the column of cells changes.

    A floor or ceiling at height y is equally far all along a row, so its ``flats`` are measured
    once a frame. ``measured``, which is returned updated, has a bit for each such y.
    """
    f32 = np.float32
    size_x, size_y, size_z = blocks.shape[0], min(blocks.shape[1], _WALKED_LAYERS), blocks.shape[2]
    rows, unfilled = len(rises), np.int32(len(rises))
    x, step_x, next_x, spacing_x = _crossings(eye[0], ray[0])
    z, step_z, next_z, spacing_z = _crossings(eye[2], ray[2])
    ahead_x, ahead_z = _clamp(x, size_x), _clamp(z, size_z)
    eye_cell = int(_clamp(int(eye[1]), size_y))
    far = 1e-6
    while unfilled and far < _FAR:
        near, face, here_x, here_z = far, _X_FACE, ahead_x, ahead_z
        filled, digest = columns[here_x, here_z, 0], columns[here_x, here_z, 1]
        while columns[ahead_x, ahead_z, 1] == digest and far < _FAR:
            if next_x < next_z:
                far, face, x, next_x = next_x, _X_FACE, x + step_x, next_x + spacing_x
            else:
                far, face, z, next_z = next_z, _Z_FACE, z + step_z, next_z + spacing_z
            ahead_x, ahead_z = _clamp(x, size_x), _clamp(z, size_z)
        far = max(far, near)

        # Floors and ceilings between near and far, those closest to the eye's height first.
        floors, ceilings = filled & ~(filled >> 1), filled & ~(filled << 1)
        for outward, last, exposed in ((-1, -1, floors), (1, size_y, ceilings)):
            for y in range(eye_cell + outward, last, outward):
                if not exposed >> y & 1:
                    continue
                height = y + (outward < 0) - eye[1]
                depths, lightings = flats[0][y], flats[1][y]
                if not measured >> y & 1:
                    _measure_flat(height, rises, depths, lightings)
                    measured |= 1 << y
                kind = blocks[here_x, y, here_z]
                one_end, other_end = _row_below(height / near, rows), _row_below(height / far, rows)
                for row in range(min(one_end, other_end), max(one_end, other_end)):
                    across = _texel(f32(eye[0]) + depths[row] * f32(ray[0]))
                    along = _texel(f32(eye[2]) + depths[row] * f32(ray[2]))
                    hit = _surface(kind, lightings[row]) | along * _TEXELS | across
                    unfilled = _fill(hits, row, hit, unfilled)

        # The wall at far, in runs of one kind of block.
        walls, cells = columns[ahead_x, ahead_z, 0] & ~filled, blocks[ahead_x, :, ahead_z]
        high = 0
        while walls >> high:
            low, high = high, high + 1
            if not walls >> low & 1:
                continue
            while walls >> high & 1 and cells[high] == cells[low]:
                high += 1
            across = _texel(eye[2] + far * ray[2] if face == _X_FACE else eye[0] + far * ray[0])
            facing = ray[0] if face == _X_FACE else ray[2]
            strip = _surface(cells[low], _lighting(far, face, facing, rows)) | across
            top = _row_below((high - eye[1]) / far, rows)
            for row in range(top, _row_below((low - eye[1]) / far, rows)):
                hit = strip | _texel(f32(eye[1]) + f32(far) * rises[row]) * _TEXELS
                unfilled = _fill(hits, row, hit, unfilled)
    return measured


@_inline
def _fill(hits: np.ndarray, row: int, hit: int, unfilled: int) -> np.int32:
    """Store a hit unless a nearer one is there, and count the rows left."""
    nearer = hits[row]
    hits[row] = nearer | hit * (nearer == 0)
    return np.int32(unfilled - (nearer == 0))


@_kernel
def _measure_flat(
    height: float, rises: np.ndarray, depths: np.ndarray, lightings: np.ndarray
) -> None:
    for row in range(len(rises)):
        depths[row] = min(abs(height) / max(abs(rises[row]), 1e-9), _FAR)
        lightings[row] = _lighting(depths[row], _Y_FACE, rises[row], len(rises))


@_kernel
def _trace_tilted_column(
    blocks: np.ndarray,
    eye: Vector,
    middle: Vector,
    up: Vector,
    rises: np.ndarray,
    hits: np.ndarray,
) -> None:
    """Follow a ray for each row that has no hit yet."""
    size_x, size_y, size_z = blocks.shape
    for row, rise in enumerate(rises):
        if hits[row]:
            continue
        ray = middle[0] + rise * up[0], middle[1] + rise * up[1], middle[2] + rise * up[2]
        x, step_x, next_x, spacing_x = _crossings(eye[0], ray[0])
        y, step_y, next_y, spacing_y = _crossings(eye[1], ray[1])
        z, step_z, next_z, spacing_z = _crossings(eye[2], ray[2])
        kind, depth, face = _AIR, 0.0, _Y_FACE
        while kind == _AIR and depth < _FAR:
            if next_y < next_x and next_y < next_z:
                depth, face, y, next_y = next_y, _Y_FACE, y + step_y, next_y + spacing_y
            elif next_x < next_z:
                depth, face, x, next_x = next_x, _X_FACE, x + step_x, next_x + spacing_x
            else:
                depth, face, z, next_z = next_z, _Z_FACE, z + step_z, next_z + spacing_z
            kind = _seen(blocks[_clamp(x, size_x), _clamp(y, size_y), _clamp(z, size_z)])
        across = _texel(eye[2] + depth * ray[2] if face == _X_FACE else eye[0] + depth * ray[0])
        along = _texel(eye[2] + depth * ray[2] if face == _Y_FACE else eye[1] + depth * ray[1])
        facing = ray[0] if face == _X_FACE else ray[1] if face == _Y_FACE else ray[2]
        lighting = _lighting(depth, face, facing, len(rises))
        hits[row] = _surface(kind, lighting) | along * _TEXELS | across


@_kernel
def _look_up(atlas: np.ndarray, hits: np.ndarray, texels: np.ndarray) -> None:
    """Put each texel's colour in place of its number, and rows in place of columns."""
    for row in range(texels.shape[0]):
        for column in range(texels.shape[1]):
            hit = hits[column, row]
            texels[row, column] = atlas[np.uint32(hit & ~_DARKNESS)] | hit & _DARKNESS


@_kernel
def _light(texels: np.ndarray) -> None:
    """Red and blue lie a byte apart, so one product darkens both."""
    for i in range(len(texels)):
        texel = texels[i]
        light = np.uint32(256 - (texel >> 24))
        red_blue, green = np.uint32((texel & 0xFF00FF) * light), np.uint32((texel & 0xFF00) * light)
        texels[i] = red_blue >> 8 & 0xFF00FF | green >> 8 & 0xFF00


@_kernel
def _pack(texel_bytes: np.ndarray, channels: np.ndarray) -> None:
    for i in range(len(texel_bytes) // 4):
        for channel in range(3):
            channels[3 * i + channel] = texel_bytes[4 * i + channel]


@_kernel
def _average(colours: np.ndarray, rays_per_pixel: int, frame: np.ndarray) -> None:
    share = -(-(1 << 16) // rays_per_pixel**2)
    for row in range(frame.shape[0]):
        for column in range(frame.shape[1]):
            red = green = blue = 0
            for i in range(rays_per_pixel):
                for j in range(rays_per_pixel):
                    ray = colours[
                        np.uint32(row * rays_per_pixel + i), np.uint32(column * rays_per_pixel + j)
                    ]
                    red, green, blue = red + ray[0], green + ray[1], blue + ray[2]
            frame[row, column, 0] = red * share >> 16
            frame[row, column, 1] = green * share >> 16
            frame[row, column, 2] = blue * share >> 16
