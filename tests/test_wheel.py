"""The wheel lists its packages by name, so a new folder is easily left out."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.support.paths import ROOT

FOLDERS = {"pomdp_rl": "pomdp_rl", "callbacks": "pomdp_rl/callbacks", "configs": "pomdp_rl/configs"}


def test_a_checkout_without_links_builds_a_whole_wheel_that_trains():
    expected = set()
    for folder, installed in FOLDERS.items():
        ignore = shutil.ignore_patterns("__pycache__", "callbacks", "configs")
        copy = Path(shutil.copytree(ROOT / folder, f"source/{folder}", ignore=ignore))
        files = [path.relative_to(copy) for path in copy.rglob("*") if path.is_file()]
        expected |= {f"{installed}/{path.as_posix()}" for path in files}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, "source")
    python = sys.executable
    subprocess.run([python, "-m", "build", "-wn", "-o", "dist", "source"], check=True)

    with zipfile.ZipFile(next(Path("dist").iterdir())) as wheel:
        assert {name for name in wheel.namelist() if name.startswith("pomdp_rl/")} == expected
        wheel.extractall("site")
    program = "import pomdp_rl.cli.main as cli; print(cli.__file__); cli.main()"
    fit = "fit --config arm.yaml --total_steps 64 --evaluation.episodes 0 --wandb.mode disabled"
    out = subprocess.check_output([python, "-c", program, *fit.split()], cwd="site", text=True)
    assert Path(out.splitlines()[0]).is_relative_to(Path("site").resolve())
    assert Path("site", out.split()[-1]).is_file()
