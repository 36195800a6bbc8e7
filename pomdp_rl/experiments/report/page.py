"""Put comparisons into one HTML page that needs no other file and runs no script."""

import re
from base64 import b64encode
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from pomdp_rl.core.files import write_whole
from pomdp_rl.experiments.report.comparison_tables import tables_of
from pomdp_rl.experiments.report.curves import curve_of, switches_of
from pomdp_rl.experiments.report.plots import plot
from pomdp_rl.experiments.report.runs import Comparison
from pomdp_rl.experiments.report.tables import Table, shown

MAX_VIDEO_BYTES = 20_000_000  # in a page
CURVES = {
    "train/return_mean": "training return",
    "train/success_rate": "training success rate",
    "evaluation/return_mean": "evaluation return",
}
_OURS = (
    r"task_\d+_((final|improvement|checkpoints|runs|curves)\.(csv|md)|\w+_(return|rate)\.(png|pdf))"
)


class Video(NamedTuple):
    caption: str
    path: Path
    rank: int  # 0 for a run's last task


def write_report(comparisons: Sequence[Comparison], notes: Sequence[str], out: Path) -> Path:
    """Returns the folder of its figures and tables."""
    files: dict[str, bytes] = {}
    sections = [_section(x, f"task_{n}", files) for n, x in enumerate(comparisons, start=1)]
    videos = [(x, section) for section in sections for x in _videos(section["comparison"])]
    room, notes = MAX_VIDEO_BYTES, [*notes]
    for video, section in sorted(videos, key=lambda pair: pair[0].rank):
        if (room := room - video.path.stat().st_size) >= 0:
            section["videos"].append((video.caption, _uri("gif", video.path.read_bytes())))
    if room < 0:
        notes.append(f"Videos past {MAX_VIDEO_BYTES // 10**6} MB stay in their runs' folders.")

    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    template = jinja2.Environment(loader=loader, autoescape=True).get_template("report.html")
    page = template.render(title=out.stem, sections=sections, notes=notes, shown=shown)
    folder = out.with_name(f"{out.stem}_files")
    for name, contents in files.items():
        write_whole(folder / name, contents)
    for path in folder.iterdir():
        if path.name not in files and re.fullmatch(_OURS, path.name):
            path.unlink()  # an earlier report's
    write_whole(out, page.encode(errors="replace"))
    return folder


def _section(comparison: Comparison, prefix: str, files: dict[str, bytes]) -> dict[str, Any]:
    methods, figures, points = comparison.methods, [], []
    switches = {name: switches_of(runs) for name, runs in methods.items()}
    for column, label in CURVES.items():
        curves = {name: curve_of(runs, column) for name, runs in methods.items()}
        if any(curves.values()):
            pictures = plot(curves, switches, label)
            files |= {f"{prefix}_{label.replace(' ', '_')}.{k}": x for k, x in pictures.items()}
            figures.append((label, _uri("png", pictures["png"])))
        for name, curve in curves.items():
            points += [
                [label, name, *row] for row in zip(*(x.tolist() for x in curve or ()), strict=True)
            ]
    tables = tables_of(comparison)
    for table in tables:
        files[f"{prefix}_{table.name}.csv"] = table.as_csv()
        files[f"{prefix}_{table.name}.md"] = table.as_markdown()
    columns = "curve", "method", "steps", "mean", "SD", "seeds"
    files[f"{prefix}_curves.csv"] = Table("curves", "", "", columns, points).as_csv()
    return {
        "prefix": prefix,
        "comparison": comparison,
        "figures": figures,
        "has_switches": any(switches.values()),
        "tables": tables,
        "videos": [],
    }


def _videos(comparison: Comparison) -> Iterator[Video]:
    """The latest of each method's first seed that has any, so never of a seed picked for it."""
    for name, runs in comparison.methods.items():
        for run in runs:
            matches = ((re.fullmatch(r"step_(\d+)_task_(\d+)", x.stem), x) for x in run.videos)
            found = sorted(((int(m[1]), int(m[2]), x) for m, x in matches if m), reverse=True)
            for rank, (step, _, path) in enumerate(x for x in found if x[0] == found[0][0]):
                yield Video(f"{name}, seed {run.seed}, after {step:,} steps", path, rank)
            if found:
                break


def _uri(kind: str, contents: bytes) -> str:
    return f"data:image/{kind};base64,{b64encode(contents).decode()}"
