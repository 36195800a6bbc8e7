"""A run that is stopped and resumed, wherever that falls, ends as one that never was."""

import random
import shutil
import signal
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest
import torch

from pomdp_rl import UserError
from pomdp_rl.algorithms import A2C, ARM, BDQN, FQI, PPO, SAC, TRPO, HorizonPPO
from pomdp_rl.callbacks import Curriculum, EpisodeWindows, Evaluation, LastCheckpoint
from pomdp_rl.checkpoints import replay_files
from pomdp_rl.data import pauses
from pomdp_rl.envs.state import env_state
from pomdp_rl.envs.toy.short_corridor import ShortCorridorEnv
from pomdp_rl.networks import LSTM, AttentiveLRU, Encoder, Flat, GatedTransformer
from tests.support.training import Rows, fit, small_dqn, weights

LAST = "checkpoints/last.ckpt"
SMALL = {"hidden_sizes": [16], "learning_rate": 0.003, "learning_rate_decay_fraction": 0.5}
SCALED = {"rollout_steps": 4, "normalise_values": True, "normalise_advantages": True}
REPLAY = {"replay_steps": 80, "epsilon_steps": 100, "steps_per_update": 8, "collect_steps": 16}
SEQUENCES = {"memory": LSTM(8), "stored_state": True, "burn_in": 1}
DEFAULT = {
    "drift_weight": 0.1,
    "memory": AttentiveLRU(8, 2, span=5),
    "context_steps": 6,
    "exploration_bonus": True,
    "optimizer": "muon",
    "entropy_weight": 0.1,
    "entropy_decay_fraction": 1,
}
ALGORITHMS = {
    "ARM": lambda: ARM(**SMALL),
    "off-policy ARM": lambda: ARM(**SMALL, cache_steps=100),
    "ARM with the exploration bonus": lambda: ARM(**SMALL, exploration_bonus=True),
    "DQN": lambda: small_dqn(**SMALL, **REPLAY, tau=None, target_update_steps=40),
    "DRQN": lambda: small_dqn(**SMALL, **REPLAY, **SEQUENCES),
    "recurrent ARM": lambda: ARM(**SMALL, memory=GatedTransformer(8, 3), sequence_length=4),
    "BDQN": lambda: BDQN(**SMALL, **REPLAY, warmup_steps=32, refit_steps=40, thompson_steps=20),
    "FQI": lambda: FQI(**SMALL, epsilon_steps=100),
    "A2C": lambda: A2C(**SMALL, **SCALED),
    "PPO": lambda: PPO(**SMALL, **SCALED, epochs=2, memory=LSTM(8)),
    "HorizonPPO": lambda: HorizonPPO(**SMALL, **SCALED, **DEFAULT, epochs=2),
    "DQN in measured units": lambda: small_dqn(**SMALL, **REPLAY, normalise_values=True),
    "TRPO": lambda: TRPO(**SMALL, **SCALED, value_epochs=1, cg_iterations=2),
}
CONTINUOUS = {"env": "Aim-v0", "env_kwargs": {"delay": 2}, "privileged": "state", "batch_size": 8}
OTHERS = {
    "SAC": lambda: SAC(
        **SMALL, memory=LSTM(8), warmup_steps=32, steps_per_update=8, replay_steps=80
    )
}
MINECRAFT = {
    "env": "pomdp_rl/Curriculum-v0",
    "env_kwargs": {"size": 20},
    "wrappers": [{"class_path": "gymnasium.wrappers.TimeLimit", "max_episode_steps": 7}],
    "frame_stack": 2,
    "action_history": 1,
    "previous_reward": True,
    "batch_size": 8,
}


class Interrupted(LastCheckpoint):
    """Gets SIGTERM at a given one of the moments at which it is asked."""

    def __init__(self, moment=None, **arguments):
        super().__init__(**arguments)
        self.moment, self.moments = moment, 0

    def save_requested(self):
        self.moments += 1
        if self.moments == self.moment:
            signal.raise_signal(signal.SIGTERM)
        return super().save_requested()


def train(name, saver, logger, folder, ranks=1, total_steps=192, **data):
    curriculum = Curriculum([{"level": 1}, {"level": 3}], steps_per_level=90, review=0.3)
    evaluation = Evaluation(128, episodes=2, max_episode_steps=3, videos=False)
    data = data if "env" in data else {**MINECRAFT, **data}
    levels = [curriculum] if data["env"] == MINECRAFT["env"] else []
    last = Path(folder, LAST)
    return fit(
        total_steps=total_steps,
        model=(ALGORITHMS | OTHERS)[name](),
        callbacks=[*levels, EpisodeWindows(5), evaluation, saver],
        ckpt_path=last if last.exists() else None,
        trainer={"devices": ranks, "logger": logger, "default_root_dir": folder},
        **{"num_envs": 4 // ranks, **data},
    )


def unbroken_and_broken(name, rank=0, ranks=1, stops=4, **data):
    """Weights and rows of both. Only the last rank gets the signals."""
    counter, rows = Interrupted(), Rows()
    unbroken = weights(train(name, counter, rows, "unbroken", ranks, **data)), rows.rows
    draws, rows = random.Random(name), Rows()
    for _ in range(stops):
        moment = draws.randint(1, counter.moments // stops) if rank == ranks - 1 else None
        with pytest.raises(SystemExit, match="143"):
            train(name, Interrupted(moment), rows, "broken", ranks, **data)
        if ranks > 1:
            torch.distributed.barrier()
    return unbroken, (weights(train(name, Interrupted(), rows, "broken", ranks, **data)), rows.rows)


def assert_same(one, other):
    assert torch.equal(one[0], other[0])
    assert one[1] == other[1]


@pytest.fixture(autouse=True)
def small_files_and_chunks(monkeypatch):
    monkeypatch.setattr(replay_files, "FILE_BYTES", 40_000)
    monkeypatch.setattr(pauses, "PAUSE_EVERY_SECONDS", 0)


@pytest.mark.parametrize("name", ALGORITHMS)
def test_on_one_rank(name):
    assert_same(*unbroken_and_broken(name))


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("SAC", CONTINUOUS),
        ("PPO", CONTINUOUS),
        ("DQN", {"env": "Legal-v0"}),
    ],
)
def test_with_continuous_actions_a_state_or_a_mask(name, data):
    assert_same(*unbroken_and_broken(name, stops=2, **data))


@pytest.mark.xdist_group("ranks")
def test_sac_on_two_ranks(two_ranks):
    def both(rank):
        replay_files.FILE_BYTES, pauses.PAUSE_EVERY_SECONDS = 40_000, 0
        return unbroken_and_broken("SAC", rank, ranks=2, stops=2, **CONTINUOUS)

    first, second = two_ranks(both)
    assert_same(*first)
    assert torch.equal(first[1][0], second[1][0])


@pytest.mark.xdist_group("ranks")
@pytest.mark.parametrize("name", ["ARM", "DQN", "DRQN", "BDQN", "PPO", "TRPO"])
def test_on_two_ranks(two_ranks, name):
    def both(rank):
        replay_files.FILE_BYTES, pauses.PAUSE_EVERY_SECONDS = 40_000, 0
        return unbroken_and_broken(name, rank, ranks=2, stops=2)

    for unbroken, broken in two_ranks(both):
        assert_same(unbroken, broken)


@pytest.mark.parametrize(
    "data",
    [
        {"env": "pomdp_rl/ShortCorridor-v0"},
        {"env": "pomdp_rl/Basic-v0", "env_kwargs": {"size": 20}, "greyscale": True},
        {"env": "pomdp_rl/CliffWalking-v0", "env_kwargs": {"size": 20}},
        {"env_kwargs": {"size": 20, "movement": "continuous"}},
        {"wrappers": [{"class_path": "Flicker", "probability": 0.5}]},
        pytest.param(
            {"env": "pomdp_rl/ShortCorridor-v0", "num_workers": 2},
            marks=pytest.mark.xdist_group("workers"),
        ),
    ],
    ids=["corridor", "basic", "cliff", "continuous", "flicker", "workers"],
)
def test_in_each_of_our_environments(data):
    assert_same(*unbroken_and_broken("DQN", stops=2, **data))


SIGNAL = {"env": "tests.support.awkward:Signal-v0"}
CODES = {**SIGNAL, "env_kwargs": {"shape": (2, 2), "dtype": "u1", "top": 255, "values": (1, 2)}}
NORMALISED = {**SIGNAL, "wrappers": ["gymnasium.wrappers.NormalizeObservation"]}


@pytest.mark.parametrize("name", ["off-policy ARM", "DQN", "PPO"])
@pytest.mark.parametrize("data", [CODES, NORMALISED], ids=["codes", "normalised"])
def test_with_running_scales_of_the_inputs(name, data):
    assert_same(*unbroken_and_broken(name, stops=6, **data))


@pytest.mark.xdist_group("ranks")
def test_ranks_share_those_scales(two_ranks):
    def scales(rank):
        trainer = train("DQN", LastCheckpoint(), Rows(), "run", 2, total_steps=64, **CODES)
        return trainer.lightning_module.preprocess.state_dict()

    one, other = two_ranks(scales)
    torch.testing.assert_close(one, other, rtol=0, atol=0)
    assert one["images.0.count"] == 64


def test_with_a_teacher(monkeypatch):
    teaching = partial(Curriculum, teacher="window", teacher_episodes=2)
    monkeypatch.setitem(globals(), "Curriculum", lambda levels, **_: teaching(levels))
    assert_same(*unbroken_and_broken("DQN", stops=2))


@pytest.mark.parametrize("name", ["recurrent ARM", "DRQN", "PPO"])
def test_the_length_of_chunks_changes_nothing(name, monkeypatch):
    def run(seconds):
        monkeypatch.setattr(pauses, "PAUSE_EVERY_SECONDS", seconds)
        trainer = train(name, LastCheckpoint(), Rows(), str(seconds))
        return weights(trainer), trainer.logger.rows

    assert_same(run(0), run(100))


@pytest.mark.parametrize("storage", ["disk", "device"])
def test_where_the_replay_lies_changes_nothing(storage):
    in_memory = train("DRQN", LastCheckpoint(), Rows(), "memory")
    unbroken, broken = unbroken_and_broken("DRQN", stops=1, replay_storage=storage)
    assert_same(unbroken, broken)
    assert torch.equal(broken[0], weights(in_memory))


def test_saving_changes_nothing():
    savers = {"seldom": LastCheckpoint(), "always": LastCheckpoint(every_seconds=0)}
    runs = [train("PPO", saver, Rows(), key, total_steps=64) for key, saver in savers.items()]
    assert_same(*((weights(run), run.logger.rows) for run in runs))


@dataclass(frozen=True)
class Normalised(Encoder):
    def build(self, spec):
        flatten, width = Flat().build(spec)
        return torch.nn.Sequential(flatten, torch.nn.BatchNorm1d(width)), width


def test_saving_leaves_an_encoders_batch_statistics_alone():
    def state(*callbacks):
        trainer = fit("CartPole-v1", 64, {"encoder": Normalised()}, callbacks)
        return trainer.lightning_module.state_dict()

    torch.testing.assert_close(state(LastCheckpoint()), state(), rtol=0, atol=0)


def test_a_finished_run_made_longer_ends_as_a_long_one(monkeypatch):
    monkeypatch.setitem(ALGORITHMS, "DQN", lambda: small_dqn(**REPLAY))  # its rate does not decay
    long = train("DQN", LastCheckpoint(), Rows(), "long")
    train("DQN", LastCheckpoint(), Rows(), "short", total_steps=128)
    assert torch.equal(weights(long), weights(train("DQN", LastCheckpoint(), Rows(), "short")))


def test_other_environments_restart_their_episodes_and_keep_the_replay(caplog):
    train("DQN", LastCheckpoint(), Rows(), "run", total_steps=64, env="CartPole-v1")
    resumed = train("DQN", LastCheckpoint(), Rows(), "run", total_steps=128, env="CartPole-v1")
    assert "restart their episodes" in caplog.text
    assert resumed.global_step == (128 - 32) // 8  # with no second warm-up


def test_a_subclass_has_a_state_only_if_it_names_its_own():
    class Unlisted(ShortCorridorEnv):
        fuel = 3

    class Listed(Unlisted):
        checkpoint_attributes = (*ShortCorridorEnv.checkpoint_attributes, "fuel")

    assert env_state(Unlisted()) is None
    env = Listed()
    assert env_state(env) == [{"_cell": 0, "_steps": 0, "fuel": 3, "np_random": env.np_random}]


class TestReplayFiles:
    folder = Path("run/checkpoints/replay")

    def stamps(self):
        return {path.name: path.stat().st_mtime_ns for path in self.folder.iterdir()}

    def test_each_is_written_once_and_deleted_when_the_replay_has_moved_on(self):
        train("DQN", LastCheckpoint(), Rows(), "run", total_steps=128)
        earlier = self.stamps()
        train("DQN", LastCheckpoint(), Rows(), "run", total_steps=160)
        later = self.stamps()
        kept = earlier.keys() & later.keys()
        assert 0 < len(kept) < len(earlier)
        assert all(earlier[name] == later[name] for name in kept)

    def test_best_holds_no_replay(self):
        train("DQN", LastCheckpoint(), Rows(), "run", total_steps=64)
        best, last = (torch.load(f"run/checkpoints/{name}.ckpt") for name in ("best", "last"))
        assert last["EnvDataModule"].keys() - best["EnvDataModule"].keys() == {"resume"}

    def test_without_them_the_replay_starts_afresh(self, caplog):
        train("DQN", LastCheckpoint(), Rows(), "run", total_steps=128)
        shutil.rmtree(self.folder)
        assert train("DQN", LastCheckpoint(), Rows(), "run").global_step == (96 + 32) // 8
        assert "files are missing" in caplog.text

    def test_a_damaged_one_is_named(self):
        train("DQN", LastCheckpoint(), Rows(), "run", total_steps=128)
        path = next(self.folder.iterdir())
        path.write_bytes(path.read_bytes()[:1000])
        with pytest.raises(UserError, match=f"{path.name} is damaged"):
            train("DQN", LastCheckpoint(), Rows(), "run")
