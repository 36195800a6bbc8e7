"""The examples in the docs run as they are written."""

import json
import re
import shlex
import sys
from pathlib import Path

import gymnasium
import pytest

from pomdp_rl import load_policy
from pomdp_rl.experiments.config.loading import load_config
from pomdp_rl.experiments.experiment import Experiment
from pomdp_rl.experiments.tune.space import distributions_of, keys_of, read_space
from pomdp_rl.experiments.tune.trials import study_of
from tests.support.paths import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def examples(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(f"```{language}\n(.*?)```", text, re.DOTALL)


def test_python_examples(cli, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "disabled")
    cli("fit --config tiny --run_dir runs/x")
    training_in_one_call, playing, training = examples("python.md", "python")
    names = {}
    exec(training_in_one_call, names)
    assert json.loads((names["policy"].run_dir / "summary.json").read_text())["algorithm"] == "ARM"
    exec(playing, names)
    assert "is_success" in names["info"]
    exec(training, names)
    assert Path("runs/mine/checkpoints/best.ckpt").is_file()


def test_export_example(cli):
    cli(
        "fit --config default --total_steps 64 --evaluation null",
        "--wandb.mode disabled --run_dir runs/x",
    )
    checkpoint = "runs/x/checkpoints/last.ckpt"
    cli(examples("export.md", "sh")[0].removeprefix("pomdp-rl"))
    names = {"env": load_policy(checkpoint).make_env()}
    exec(examples("export.md", "python")[0], names)
    assert names["terminated"]


@pytest.fixture
def follow(cli):
    """Saves a page's Python under the name that the page gives, and returns the page's commands."""

    def save(page):
        text = (ROOT / "docs" / page).read_text(encoding="utf-8")
        file = Path(re.search(r"`(my_\w+\.py)`", text)[1])
        file.write_text("\n".join(examples(page, "python")))
        saved.append(file.stem)
        return [x.removeprefix("pomdp-rl ") for x in "".join(examples(page, "sh")).splitlines()]

    saved = []
    yield save
    gymnasium.registry.pop("Thermostat-v0", None)
    for module in saved:
        del sys.modules[module]


def fit(cli, command, run_dir, steps, *more):
    """The run's summary, once its checkpoint has opened and acted."""
    cli(command, f"--run_dir {run_dir} --total_steps {steps} --wandb.mode disabled", *more)
    policy = load_policy(f"{run_dir}/checkpoints/last.ckpt")
    env = policy.make_env()
    assert policy.act(env.reset()[0]) in env.action_space
    return json.loads(Path(run_dir, "summary.json").read_text())


def test_your_own_environment(cli, follow):
    command, with_tensors = follow("own_environment.md")
    few = "--evaluation.episodes 2"
    cli(with_tensors, "--run_dir tensors --total_steps 200 --wandb.mode disabled", few)
    assert Path("tensors/summary.json").is_file()
    assert fit(cli, command, "plain", 64, few)["env"] == "my_module:Thermostat-v0"
    Path("hidden.yaml").write_text(examples("own_environment.md", "yaml")[0])
    scores = fit(cli, "fit --config hidden.yaml", "hidden", 64, few)["evaluation"]
    assert [*scores] == ["draught=0.2", "draught=0.8"]
    seen, _ = load_policy("hidden/checkpoints/last.ckpt").make_env().reset()
    assert [*seen["observation"]] == ["temperature"]
    assert "draught=0.8" in cli("test --ckpt_path hidden/checkpoints/last.ckpt").out


def test_adding_a_variant(cli, follow):
    command, *_ = follow("adding_an_algorithm.md")
    faster = "--model.learning_rate 0.01 --model.rollout_steps 16"
    summary = fit(cli, command, "run", 4096, "--data.env Recall-v0", faster)
    assert summary["algorithm"] == "PenaltyPPO"
    assert summary["evaluation"]["Recall-v0"]["success_rate"] > 0.75  # chance is a third


@pytest.mark.parametrize(
    ("has_memory", "delay", "learns"),
    [
        pytest.param(False, 0, True, id="the cue is in sight"),
        pytest.param(False, 2, False, id="the cue is gone"),
        pytest.param(True, 2, True, id="a memory keeps the cue"),
    ],
)
def test_adding_an_algorithm(cli, follow, has_memory, delay, learns):
    _, plain, with_memory = follow("adding_an_algorithm.md")
    command = f"{with_memory} --model.memory.size 16" if has_memory else plain
    task = f"--data.env Recall-v0 --data.env_kwargs.delay {delay}"
    faster = "--data.batch_size 64 --data.steps_per_round 1024 --data.updates_per_round 48"
    summary = fit(cli, command, "run", 6144 if has_memory else 3072, task, faster)
    assert summary["algorithm"] == "ExpectedSarsa"
    [scores] = summary["evaluation"].values()
    # Chance is a third. With epsilon at 0.2, the best policy wins 87%.
    assert scores["success_rate"] > 0.75 if learns else scores["success_rate"] < 0.5


def test_the_algorithm_has_no_line_about_a_memory():
    assert not re.search("memory|state|valid", examples("adding_an_algorithm.md", "python")[1])


def test_adding_a_memory(cli, follow):
    for number, command in enumerate(follow("adding_a_memory.md")):
        summary = fit(cli, command, f"run{number}", 2112, "--evaluation null")
        assert summary["updates"] > 0
        assert "class_path: my_memories.Elman" in Path(f"run{number}/config.yaml").read_text()


def test_adding_an_encoder(cli, follow):
    [command] = follow("adding_an_encoder.md")
    assert fit(cli, command, "run", 2112, "--evaluation null")["updates"] > 0
    assert "class_path: my_encoders.Normed" in Path("run/config.yaml").read_text()


@pytest.mark.usefixtures("fits_in_this_process")
def tutorial_commands():
    return "".join(examples("tutorial.md", "sh")).splitlines()


def test_tutorial(cli, monkeypatch, request):
    monkeypatch.setenv("WANDB_MODE", "disabled")
    request.addfinalizer(lambda: sys.modules.pop("my_doors", None))
    task, training = examples("tutorial.md", "python")
    Path("my_doors.py").write_text(task)
    exec(task + training.replace("150_000", "512"), names := {"__name__": "__main__"})
    assert names["done"]
    brief = "--total_steps 256 --evaluation.episodes 5 --seeds 0 1"
    shorter = {"diagnose": brief, "tune": f"{brief} --trials 2"}
    for line in (x for x in tutorial_commands() if "dosing" not in x):
        cli(shlex.split(line)[1:], shorter.get(line.split()[1], ""))
    assert "informed" in json.loads(Path("runs/diagnosis/diagnosis.json").read_text())["returns"]
    assert "Default" in Path("runs/doors_files/task_1_final.tex").read_text()
    assert [*Path("runs/doors_files").glob("*waits*.pdf")]
    assert Path("doors.onnx").is_file()


def test_tutorial_on_beating_a_rule(cli):
    small = "wandb.mode: disabled\nevaluation.episodes: 2\ndata.num_envs: 2\n"
    small += "trainer.callbacks: [{class_path: pomdp_rl.callbacks.Imitation, updates: 4}]\n"
    Path("dosing.yaml").write_text(
        examples("tutorial.md", "yaml")[0].replace("300000", "64") + small
    )
    for line in (x for x in tutorial_commands() if "dosing" in x):
        cli(line.removeprefix("pomdp-rl").replace("--episodes 100", "--episodes 2"))
    tests = Path("runs/dosing_files/task_1_tests.csv").read_text()
    assert "clearance=0.12,pomdp_rl/Dosing-v0,rule,agent less" in tests
    assert "logs" in Path("runs/dosing_files/task_1_baseline.csv").read_text()


def test_the_space_of_a_search():
    Path("space.yaml").write_text(examples("tune.md", "yaml")[0])
    space = distributions_of(read_space(Path("space.yaml")))
    for seed in range(4):
        keys = keys_of(study_of([], space, seed).ask(space).params)
        assert Experiment(load_config(["ppo"], keys.items())).model.hparams["epochs"] in range(1, 9)


def test_adding_a_callback(cli, follow):
    follow("adding_a_callback.md")
    Path("stop.yaml").write_text(examples("adding_a_callback.md", "yaml")[0])
    summary = fit(cli, "fit --config stop.yaml", "run", 10**5, "--evaluation null")
    assert 4096 < summary["env_steps"] < 20_000
    assert "train/shortfall" in Path("run/metrics.csv").read_text()


def test_config_example():
    Path("slow.yaml").write_text(examples("configs.md", "yaml")[0])
    assert load_config(["slow.yaml"])["evaluation"] == {"every_steps": 125000, "episodes": 50}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = page.read_text(encoding="utf-8")
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.is_file()
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings]
