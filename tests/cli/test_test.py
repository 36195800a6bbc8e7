import json
from pathlib import Path

import pytest

TEST = "test --ckpt_path run/checkpoints/last.ckpt"


@pytest.fixture(autouse=True)
def trained(copy_of_run):
    copy_of_run("fit --config tiny.yaml --evaluation.videos false")


def evaluation():
    return json.loads(Path("run/test.json").read_text())["evaluation"]


def test_every_level_is_played_without_the_config(cli):
    Path("run/config.yaml").unlink()
    table = cli(TEST, "--evaluation.episodes 3").out
    assert {task: x["episodes"] for task, x in evaluation().items()} == {"level=1": 3, "level=2": 3}
    assert f"{evaluation()['level=2']['return_mean']:.3f}" in table.splitlines()[2]


def test_one_level_can_be_named(cli):
    cli(TEST, "--data.env_kwargs.level 5")
    assert [*evaluation()] == ["level=5"]


def test_episodes_follow_the_seed(cli):
    longer = "--evaluation.episodes 25 --evaluation.max_episode_steps 60 --seed_everything"
    first, again, other = (cli(TEST, longer, seed).out for seed in "112")
    assert first == again != other


def test_mistakes_are_named(cli):
    for arguments, message in [
        ("test", "Name a checkpoint"),
        (f"{TEST} --model.gamma 1", "model"),
        (f"{TEST} --evaluation.episodes 0", "episodes must be at least 1"),
        (f"{TEST} --data.env_kwargs.size 32", "The agent sees"),
    ]:
        assert message in cli(arguments, status=2).err
    assert not Path("run/test.json").exists()
