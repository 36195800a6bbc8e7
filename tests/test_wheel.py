"""What an install gets. The wheel lists its packages by name, so a folder is easily left out."""

import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from tests.support.paths import ROOT

FOLDERS = {"pomdp_rl": "pomdp_rl", "callbacks": "pomdp_rl/callbacks", "configs": "pomdp_rl/configs"}
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
USED_PRIVATELY = (
    "gymnasium jsonargparse lightning numba submitit tensordict torch torchrl vizdoom wandb"
)


def test_only_pythons_with_wheels_are_admitted():
    pythons = ["3.10", "3.11", "3.14.9", "3.15"]
    assert [*SpecifierSet(PROJECT["requires-python"]).filter(pythons)] == ["3.11", "3.14.9"]


@pytest.mark.parametrize("name", USED_PRIVATELY.split())
def test_a_library_whose_internals_are_used_is_held_to_the_tested_minor_version(name):
    listed = map(Requirement, PROJECT["dependencies"] + PROJECT["optional-dependencies"]["doom"])
    [admitted] = [x.specifier for x in listed if x.name == name]
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    [tested] = [Version(x.partition("==")[2]) for x in lines if x.startswith(f"{name}==")]
    before, after = (f"{tested.major}.{tested.minor + x}" for x in (-1, 1))
    assert [*admitted.filter([f"{before}.99", str(tested), after])] == [str(tested)]


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
@pytest.mark.parametrize(
    ("target", "expected"),
    [("demo", ["."]), *((x, [".", '".[dev]"']) for x in ("install", "test", "lint"))],
)
def test_a_make_target_installs_what_it_needs_at_the_pinned_versions(target, expected):
    command = ["make", "--dry-run", target, f"VENV={Path('new').absolute()}"]
    plan = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    installs = [line for line in plan if "pip install" in line]
    assert [line.split()[-1] for line in installs] == expected
    assert all("--constraint constraints.txt" in line for line in installs)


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
