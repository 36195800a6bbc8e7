"""Put comparisons into one HTML page that needs no other file and runs no script."""

import re
from base64 import b64encode
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jinja2

from pomdp_rl.core.files import write_whole
from pomdp_rl.experiments.report.curves import curve_of, plot, switches_of
from pomdp_rl.experiments.report.pooling import Comparison, Methods
from pomdp_rl.experiments.report.tables import Table, shown, tables_of

MAX_VIDEO_BYTES = 20_000_000  # in a page
CURVES = {
    "train/return_mean": "training return",
    "train/success_rate": "training success rate",
    "evaluation/return_mean": "evaluation return",
}
_OURS = (
    r"task_\d+_((final|improvement|checkpoints|runs|curves)\.(csv|md)|\w+_(return|rate)\.(png|pdf))"
)


def write_report(comparisons: Sequence[Comparison], notes: Sequence[str], out: Path) -> Path:
    """Write the page, and return the folder of its figures and tables."""
    files: dict[str, bytes] = {}
    sections = [_section(x, f"task_{n}", files) for n, x in enumerate(comparisons, start=1)]
    videos = [(*x, section) for section in sections for x in _videos(section["methods"])]
    bytes_left = MAX_VIDEO_BYTES
    for _, caption, path, section in sorted(videos, key=lambda video: video[0]):
        if (bytes_left := bytes_left - path.stat().st_size) >= 0:
            section["videos"].append((caption, b64encode(path.read_bytes()).decode()))
    if bytes_left < 0:
        notes = [*notes, f"Videos past {MAX_VIDEO_BYTES // 10**6} MB stay in their runs' folders."]

    folder = out.with_name(f"{out.stem}_files")
    for name, contents in files.items():
        write_whole(folder / name, contents)
    for path in folder.iterdir():
        if path.name not in files and re.fullmatch(_OURS, path.name):
            path.unlink()  # an earlier report's
    template = jinja2.Template(Path(__file__).with_name("report.html").read_text(), autoescape=True)
    page = template.render(title=out.stem, sections=sections, notes=notes, shown=shown)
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
            figures.append((label, b64encode(pictures["png"]).decode()))
        for name, curve in curves.items():
            points += [[label, name, *row] for row in zip(*curve or (), strict=True)]
    columns = "curve", "method", "steps", "mean", "SD", "seeds"
    files[f"{prefix}_curves.csv"] = Table("", "", columns, points).as_csv()
    for name, table in (tables := tables_of(methods)).items():
        files[f"{prefix}_{name}.csv"] = table.as_csv()
        files[f"{prefix}_{name}.md"] = table.as_markdown()
    parts = {"figures": figures, "switches": switches, "tables": tables, "videos": []}
    return {"prefix": prefix, **comparison._asdict(), **parts}


def _videos(methods: Methods) -> Iterator[tuple[int, str, Path]]:
    """The latest of each method's first seed that has any, ranked from its last task back."""
    for name, runs in methods.items():
        for run in runs:
            matches = ((re.fullmatch(r"step_(\d+)_task_(\d+)", x.stem), x) for x in run.videos)
            found = sorted(((int(m[1]), int(m[2]), x) for m, x in matches if m), reverse=True)
            for rank, (step, _, path) in enumerate(x for x in found if x[0] == found[0][0]):
                yield rank, f"{name}, seed {run.seed}, after {step:,} steps", path
            if found:
                break
