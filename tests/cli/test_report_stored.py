"""Someone else's runs are data."""

import base64
import sys
from pathlib import Path

import pytest

from tests.cli.stored_runs import (  # noqa: F401  (no_plots is a fixture)
    edit_config,
    edit_summary,
    make_run,
    no_plots,
    table,
)

pytestmark = pytest.mark.usefixtures("no_plots")


def written():
    return "".join(x.read_text("utf-8") for x in [Path("r.html"), *Path("r_files").iterdir()])


def test_nothing_in_a_config_is_resolved_extended_or_imported(cli, monkeypatch):
    monkeypatch.setenv("MINE", "hunter2")
    Path("theirs.py").write_text("")
    Path("base.yaml").write_text("data: {env_kwargs: {key: hunter2}}")
    folder = make_run("a", final=1, env="theirs:Env-v0", token="${oc.env:MINE}")
    edit_config(folder, {"model.gamma": "${oc.env:MINE}"}, "config_until_step_10.yaml")
    edit_config(folder, {"extends": "../../base.yaml", "model.class_path": "theirs.Agent"})
    edit_config(folder, {"seed_everything": "${oc.env:MINE}", "wandb.name": "${nowhere}"})
    for number, path in enumerate(["theirs.Agent", "pomdp_rl.algorithms.theirs.Agent"]):
        for name, keys in ("old", {}), ("new", {"model.later": 1}):
            other = make_run(f"{name}_{number}", name)
            edit_config(other, {"model.class_path": path, **keys})
    assert not cli("report runs --out r.html").err
    assert "token: ${oc.env:MINE}" in written()
    assert "hunter2" not in written()
    assert "theirs" not in sys.modules


@pytest.mark.parametrize(
    "name", ["config.yaml", "metrics.csv", "videos/step_1_task_1.gif", "videos"]
)
def test_no_file_comes_in_through_a_link(cli, name):
    make_run("a", final=1)
    Path("private").mkdir()
    secret = Path("private/step_1_task_1.gif")
    secret.write_text("env_steps\nhunter2: [")
    link = make_run("b", 1, final=1) / name
    link.parent.mkdir(exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to((secret.parent if name == "videos" else secret).absolute())
    said = cli("report runs --out r.html").err
    assert ("is a link that leaves the run" in said) == ("videos" not in name)
    assert "hunter2" not in written()
    assert base64.b64encode(secret.read_bytes()).decode() not in written()


def test_links_to_runs_are_followed_and_loops_are_not(cli):
    make_run("given/own", 0, final=1)
    make_run("linked", 1, final=1)
    make_run("beside", 2, final=1)
    links = {"a": ".", "b": ".", "up": "..", "self": "self", "latest": "own", "other": "../linked"}
    Path("runs/given/x").mkdir()
    Path("runs/given/y").mkdir()
    for name, target in (links | {"x/y": "../y", "y/x": "../x"}).items():
        Path("runs/given", name).symlink_to(target)
    assert not cli("report runs/given --out r.html").err
    assert [Path(x["folder"]).name for x in table("task_1_runs")] == ["own", "other"]


def test_a_damaged_run_costs_only_itself(cli):
    make_run("a", final=1)
    edit_config(make_run("b", 1, final=1), {"data": 5})
    edit_summary(make_run("c", 2, final=1), evaluation={"task": {"return_mean": "high"}})
    (make_run("d", 3, final=1) / "origin.json").write_text("{}")
    edit_config(make_run("e", 4, final=1), {"total_steps": "many"})
    assert cli("report runs --out r.html").err.count("is not as a run writes it") == 4
    assert [x["seeds"] for x in table("task_1_final")] == ["1"]
