"""``preview``: a mission's first-person views from its start, and its map."""

import io

from jsonargparse import ArgumentParser
from PIL import Image, ImageDraw, ImageFont, ImageOps

from pomdp_rl.core.errors import require_at_least
from pomdp_rl.core.files import output_path, write_whole
from pomdp_rl.envs.minecraft.missions.description import Movement
from pomdp_rl.envs.minecraft.user_mission import MissionEnv

_TURNS = "ahead", "to the right", "behind", "to the left"
_VIEW_HEIGHT, _MARGIN, _CAPTION = 240, 8, 22
_BACKGROUND = 24, 24, 28


def run(arguments: list[str]) -> None:
    """Draw the mission that the arguments name, and print its actions."""
    parser = ArgumentParser(prog="preview", description=__doc__)
    parser.add_argument("--xml", type=str, required=True, help="A Malmo mission.")
    parser.add_argument("--out", type=str, required=True, help="A .png.")
    parser.add_argument("--movement", type=Movement | None, help="By default, the mission's own.")
    parser.add_argument("--seed_everything", type=int, default=0, help="Of a random layout.")
    settings = parser.parse_args(arguments)
    require_at_least(0, seed_everything=settings.seed_everything)
    out = output_path(settings.out, ".png")

    env = MissionEnv(settings.xml, movement=settings.movement)
    env.reset(seed=settings.seed_everything)
    overhead, views = Image.fromarray(env.simulator.overhead_map(0)), []
    for _ in _TURNS:
        views.append(Image.fromarray(env.simulator.picture(0, _VIEW_HEIGHT)))
        env.simulator.players["yaw"] = (env.simulator.players["yaw"] + 90) % 360
    _sheet(views, overhead).save(contents := io.BytesIO(), "PNG")
    write_whole(out, contents.getbuffer())
    print("Actions:", ", ".join(f"{n} = {x}" for n, x in enumerate(env.simulator.commands)))
    print(f"Written to {out}")


def _sheet(views: list[Image.Image], overhead: Image.Image) -> Image.Image:
    column, row = views[0].width + _MARGIN, _VIEW_HEIGHT + _CAPTION
    side = row + _VIEW_HEIGHT
    resample = Image.Resampling.NEAREST if max(overhead.size) <= side else Image.Resampling.BOX
    parts = [(x, _TURNS[n], n % 2, n // 2) for n, x in enumerate(views)]
    parts.append(
        (ImageOps.pad(overhead, (side, side), resample, _BACKGROUND), "map: +z is up", 2, 0)
    )
    sheet = Image.new("RGB", (2 * (column + _MARGIN) + side, 2 * row + _MARGIN), _BACKGROUND)
    for picture, caption, across, down in parts:
        left, top = _MARGIN + across * column, down * row
        sheet.paste(picture, (left, top + _CAPTION))
        ImageDraw.Draw(sheet).text((left, top + 4), caption, font=ImageFont.load_default(13))
    return sheet
