"""Draw first-person frames: find what each ray hits, shade it, and average rays into pixels.

A level camera sees each column of the picture in one vertical plane, so one walk over the floor
plan serves the whole column. A tilted camera takes a ray for each pixel, several times slower.

Numba's cache notices changes to this file only, so its kernels call nothing outside it.
"""

import math

import numpy as np
from numba import njit

EYE_HEIGHT = 1.62
MIN_RAYS = 48  # a side; smaller frames average several rays a pixel, or thin things would flicker

_TAN_HALF_VIEW = math.tan(math.radians(70 / 2))
_FAR = 256.0
_X_FACE, _Y_FACE, _Z_FACE = range(3)
_AIR, _LAVA = 0, 1
_TEXELS, _BLUR_LEVELS = 16, 5
_NEAR_LIGHT, _HALF_LIGHT_DISTANCE = 330, 12.0  # a texture at its own brightness is 256

Vector = tuple[float, float, float]
Hits = tuple[np.ndarray, np.ndarray, np.ndarray]  # for each row: depth, face, block

_OPTIONS = {"cache": True, "fastmath": True, "error_model": "numpy"}
_kernel = njit(**_OPTIONS, _nrt=False)  # allocates nothing, so needs no reference counting


@_kernel
def mark_columns(blocks: np.ndarray, columns: np.ndarray) -> None:
    """Set bit y of ``columns[x, z]`` where cell (x, y, z) is not air."""
    for x in range(blocks.shape[0]):
        for z in range(blocks.shape[2]):
            columns[x, z] = 0
            for y in range(blocks.shape[1]):
                columns[x, z] |= np.int64(blocks[x, y, z] != _AIR) << y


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
    hits = np.empty(rows, np.float32), np.empty(rows, np.int32), np.empty(rows, np.int32)
    canvas = np.empty((width, rows), np.uint32)
    for k, index in enumerate(indices):
        blocks, player = worlds[index], players[index]
        eye = player.position[0], player.position[1] + EYE_HEIGHT, player.position[2]
        yaw, pitch = math.radians(player.yaw), math.radians(player.pitch)
        ahead_x, ahead_z = -math.sin(yaw), math.cos(yaw)
        level, down = math.cos(pitch), math.sin(pitch)
        up = ahead_x * down, level, ahead_z * down
        for column in range(width):
            right = ((2 * column + 1) / width - 1) * _TAN_HALF_VIEW * aspect_ratios[index]
            middle = ahead_x * level - ahead_z * right, -down, ahead_z * level + ahead_x * right
            if player.pitch == 0:
                _trace_level_column(blocks, columns[index], eye, middle, rises, hits)
            else:
                _trace_tilted_column(blocks, eye, middle, up, rises, hits)
            _shade(atlas, eye, middle, up, rises, hits, canvas[column])
        _develop(canvas, rays_per_pixel, frames[k])


@njit(inline="always")
def _clamp(index: int, count: int) -> np.uint32:
    # Indices are unsigned throughout, which spares numba's check for negative ones.
    return np.uint32(min(max(index, 0), count - 1))


@njit(inline="always")
def _crossings(start: float, direction: float) -> tuple[int, int, float, float]:
    """Along one axis: a ray's cell, its step, the depth of its next boundary, and their spacing."""
    cell = math.floor(start)
    spacing = 1 / max(abs(direction), 1e-9)
    if direction > 0:
        return cell, 1, (cell + 1 - start) * spacing, spacing
    return cell, -1, (start - cell) * spacing, spacing


@njit(inline="always")
def _row_below(rise: float, rows: int) -> np.uint32:
    """The first row whose ray climbs no more than ``rise`` for each unit of depth."""
    return np.uint32(np.ceil(min(max((1 - rise / _TAN_HALF_VIEW) * rows / 2 - 0.5, 0.0), rows)))


@_kernel
def _trace_level_column(
    blocks: np.ndarray, columns: np.ndarray, eye: Vector, ray: Vector, rises: np.ndarray, hits: Hits
) -> None:
    """Walk the floor plan from near to far, filling rows wherever the pattern of cells changes."""
    depths, faces, kinds = hits
    for row in range(len(rises)):
        depths[row], faces[row], kinds[row] = _FAR, _Y_FACE, _AIR
    size_x, size_y, size_z = blocks.shape
    rows = unfilled = len(rises)
    x, step_x, next_x, spacing_x = _crossings(eye[0], ray[0])
    z, step_z, next_z, spacing_z = _crossings(eye[2], ray[2])
    filled = columns[_clamp(x, size_x), _clamp(z, size_z)]
    near = 1e-6
    while unfilled and near < _FAR:
        ahead, far, face = filled, near, _X_FACE
        while ahead == filled and far < _FAR:
            if next_x < next_z:
                far, face, x, next_x = next_x, _X_FACE, x + step_x, next_x + spacing_x
            else:
                far, face, z, next_z = next_z, _Z_FACE, z + step_z, next_z + spacing_z
            ahead = columns[_clamp(x, size_x), _clamp(z, size_z)]
        far = max(far, near)

        # Floors and ceilings between near and far, those closest to the eye's height first.
        eye_cell = int(_clamp(int(eye[1]), size_y))
        for outward, last in ((-1, -1), (1, size_y)):
            for y in range(eye_cell + outward, last, outward):
                if not filled >> y & 1 or filled >> (y - outward) & 1:
                    continue
                height = y + (outward < 0) - eye[1]
                one_end, other_end = _row_below(height / near, rows), _row_below(height / far, rows)
                for row in range(min(one_end, other_end), max(one_end, other_end)):
                    if kinds[row] == _AIR:
                        depth = min(max(height / rises[row], near + 1e-6), far - 1e-6)
                        cell_x = _clamp(int(eye[0] + depth * ray[0]), size_x)
                        cell_z = _clamp(int(eye[2] + depth * ray[2]), size_z)
                        depths[row], kinds[row] = depth, blocks[cell_x, y, cell_z]
                        unfilled -= 1

        walls, top = ahead & ~filled, _row_below((size_y - eye[1]) / far, rows)
        for y in range(size_y - 1, -1, -1):
            bottom = _row_below((y - eye[1]) / far, rows)
            if walls >> y & 1:
                kind = blocks[_clamp(x, size_x), y, _clamp(z, size_z)]
                for row in range(top, bottom):
                    if kinds[row] == _AIR:
                        depths[row], faces[row], kinds[row] = far, face, kind
                        unfilled -= 1
            top = bottom
        filled, near = ahead, far


@_kernel
def _trace_tilted_column(
    blocks: np.ndarray, eye: Vector, middle: Vector, up: Vector, rises: np.ndarray, hits: Hits
) -> None:
    depths, faces, kinds = hits
    size_x, size_y, size_z = blocks.shape
    for row, rise in enumerate(rises):
        x, step_x, next_x, spacing_x = _crossings(eye[0], middle[0] + rise * up[0])
        y, step_y, next_y, spacing_y = _crossings(eye[1], middle[1] + rise * up[1])
        z, step_z, next_z, spacing_z = _crossings(eye[2], middle[2] + rise * up[2])
        kind, depth, face = _AIR, 0.0, _Y_FACE
        while kind == _AIR and depth < _FAR:
            if next_y < next_x and next_y < next_z:
                depth, face, y, next_y = next_y, _Y_FACE, y + step_y, next_y + spacing_y
            elif next_x < next_z:
                depth, face, x, next_x = next_x, _X_FACE, x + step_x, next_x + spacing_x
            else:
                depth, face, z, next_z = next_z, _Z_FACE, z + step_z, next_z + spacing_z
            kind = blocks[_clamp(x, size_x), _clamp(y, size_y), _clamp(z, size_z)]
        depths[row], faces[row], kinds[row] = depth, face, kind


@_kernel
def _shade(
    atlas: np.ndarray,
    eye: Vector,
    middle: Vector,
    up: Vector,
    rises: np.ndarray,
    hits: Hits,
    colours: np.ndarray,
) -> None:
    """Texture and light one column. Its loops are 32-bit and free of jumps, so they vectorise."""
    f32, i32, u32 = np.float32, np.int32, np.uint32
    depths, faces, kinds = hits
    texels_per_ray = f32(_TEXELS * 2 * _TAN_HALF_VIEW / len(rises))  # head on, at depth 1
    for row in range(len(rises)):
        depth, kind = depths[row], kinds[row]
        on_x, on_y = faces[row] == _X_FACE, faces[row] == _Y_FACE
        ray_x = f32(middle[0]) + rises[row] * f32(up[0])
        ray_y = f32(middle[1]) + rises[row] * f32(up[1])
        ray_z = f32(middle[2]) + rises[row] * f32(up[2])
        x = f32(eye[0]) + depth * ray_x
        y = f32(eye[1]) + depth * ray_y
        z = f32(eye[2]) + depth * ray_z
        across = i32(_pick(on_x, z, x) * f32(_TEXELS)) & (_TEXELS - 1)
        along = i32(_pick(on_y, z, y) * f32(_TEXELS)) & (_TEXELS - 1)

        # Blur the texture by how many texels the ray covers, which grows on a slanting face.
        facing = abs(_pick(on_x, ray_x, _pick(on_y, ray_y, ray_z)))
        covered = depth * texels_per_ray / np.sqrt(facing + f32(1e-6))
        blur = (covered > f32(1)) + (covered > f32(2)) + (covered > f32(4)) + (covered > f32(6))
        texel = i32(((kind * _BLUR_LEVELS + blur) * _TEXELS + along) * _TEXELS + across)

        # Minecraft's shade for each face. Light fades with depth, which makes openings stand out.
        shade = _pick(on_x, f32(0.6), _pick(on_y, _pick(ray_y < 0, f32(1), f32(0.5)), f32(0.8)))
        lit = f32(_NEAR_LIGHT) * shade / (f32(1) + depth / f32(_HALF_LIGHT_DISTANCE))
        light = i32(_pick((kind <= _LAVA) | (lit > f32(256)), f32(256), lit))
        colours[row] = texel << 9 | light

    for row in range(len(rises)):  # apart, because the lookup would keep the rest from vectorising
        colour, light = atlas[u32(colours[row] >> 9)], colours[row] & 511
        colours[row] = ((colour & 0xFF00FF) * light & 0xFF00FF00 | (colour & 0xFF00) * light & 0xFF0000) >> 8


@_kernel
def _pick(condition: bool, this: np.float32, otherwise: np.float32) -> np.float32:
    return this if condition else otherwise


@_kernel
def _develop(canvas: np.ndarray, rays_per_pixel: int, frame: np.ndarray) -> None:
    """Unpack the canvas, which is stored by column, into the frame."""
    share = -(-(1 << 16) // rays_per_pixel**2)
    for row in range(frame.shape[0]):
        for column in range(frame.shape[1]):
            if rays_per_pixel == 1:
                colour = canvas[column, row]
                red, green, blue = colour & 255, colour >> 8 & 255, colour >> 16
            else:
                red = green = blue = 0
                for i in range(rays_per_pixel):
                    rays = canvas[np.uint32(column * rays_per_pixel + i)]
                    for j in range(rays_per_pixel):
                        colour = rays[np.uint32(row * rays_per_pixel + j)]
                        red += colour & 255
                        green += colour >> 8 & 255
                        blue += colour >> 16
                red, green, blue = red * share >> 16, green * share >> 16, blue * share >> 16
            frame[row, column, 0], frame[row, column, 1], frame[row, column, 2] = red, green, blue
