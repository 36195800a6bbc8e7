"""Write moments as a video, or as a strip of stills."""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import imageio_ffmpeg
import numpy as np
from PIL import Image

from pomdp_rl.evaluation.panels import Moment, draw_panel

SHORTEST_GIF_MILLISECONDS = 20


def save_gif(moments: Iterable[Moment], path: Path, fps: float) -> None:
    """Write a GIF that loops."""
    first, *rest = (draw_panel(x).quantize(method=Image.Quantize.FASTOCTREE) for x in moments)
    duration = max(SHORTEST_GIF_MILLISECONDS, 1000 / fps)
    first.save(
        path, "GIF", save_all=True, append_images=rest, duration=duration, loop=0, optimize=False
    )


def save_mp4(moments: Iterable[Moment], path: Path, fps: float) -> None:
    """Write an MP4, one frame at a time."""
    panels = map(draw_panel, moments)
    first = next(panels)
    writer = imageio_ffmpeg.write_frames(path, first.size, fps=fps, quality=8, macro_block_size=2)
    with closing(writer):
        writer.send(None)
        writer.send(first.tobytes())
        for panel in panels:
            writer.send(panel.tobytes())


def save_strip(moments: Iterable[Moment], path: Path, stills: float) -> None:
    """Write a PNG of up to ``stills`` evenly spaced moments, one above another."""
    kept = list(moments)
    chosen = np.linspace(0, len(kept) - 1, min(int(stills), len(kept))).round().astype(int)
    panels = [np.asarray(draw_panel(kept[index])) for index in chosen]
    Image.fromarray(np.vstack(panels)).save(path, "PNG")
