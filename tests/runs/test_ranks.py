"""Data-parallel training on two gloo ranks."""

from collections import deque
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch
from lightning import Callback

from pomdp_rl import UserError
from pomdp_rl.algorithms import A2C, A3C, ARM, FQI, PPO, TRPO, HorizonPPO
from pomdp_rl.algorithms.loading import restore_algorithm
from pomdp_rl.callbacks import Curriculum, Evaluation
from pomdp_rl.checkpoints.format import read_checkpoint
from pomdp_rl.core.ranks import Ranks
from pomdp_rl.data.experience import Experience
from pomdp_rl.data.samplers import BurstSampler
from pomdp_rl.networks import LSTM, GatedLRU
from tests.data.test_batches import Ledger
from tests.support.training import fit, small_dqn, weights

pytestmark = pytest.mark.xdist_group("ranks")

TWO = {"devices": 2}
LAST = "checkpoints/last.ckpt"
SMALL = {"hidden_sizes": [16], "learning_rate": 0.02}
ON_POLICY = {**SMALL, "rollout_steps": 4, "normalise_advantages": True}
SCALED = {"normalise_values": True, "normalise_observations": True}
ALGORITHMS = {
    "ARM": lambda **more: ARM(**SMALL, **more),
    "off-policy ARM": lambda **more: ARM(**SMALL, cache_steps=512, **more),
    "DQN": lambda **more: small_dqn(steps_per_update=16, **more),
    "DRQN": lambda **more: small_dqn(steps_per_update=16, memory=LSTM(8), **more),
    "FQI": lambda **more: FQI(**SMALL, epsilon_steps=1000, **more),
    "A2C": lambda **more: A2C(**ON_POLICY, **more),
    "PPO": lambda **more: PPO(**ON_POLICY, epochs=2, **more),
    "recurrent PPO": lambda **more: PPO(**ON_POLICY, epochs=2, memory=LSTM(8), **more),
    "HorizonPPO": lambda **more: HorizonPPO(**ON_POLICY, epochs=2, memory=GatedLRU(8), **more),
    "TRPO": lambda **more: TRPO(**ON_POLICY, max_kl=0.05, value_epochs=1, cg_iterations=3, **more),
}
every_algorithm = pytest.mark.parametrize("name", ALGORITHMS)


def recording(chunks):
    extend = Experience.add

    def record(self, chunk, *rest):
        chunks.extend(chunk.clone().split(1, dim=1))  # a chunk's length depends on the time taken
        extend(self, chunk, *rest)

    return patch.object(Experience, "add", record)


@every_algorithm
def test_ranks_play_apart_and_learn_one_policy(two_ranks, name):
    def train(rank):
        evaluation, chunks = Evaluation(episodes=101), []
        with recording(chunks):
            settings = {"num_envs": 16, "batch_size": 64, "steps_per_round": 256}
            trainer = fit(
                "Recall-v0", 4096, ALGORITHMS[name](), [evaluation], **settings, trainer=TWO
            )
        cues = torch.cat([chunk["vector"] for chunk in chunks]).argmax(-1).numpy()
        return weights(trainer), cues, evaluation.scores["Recall-v0"], trainer.logger.rows

    (one, cues, score, rows), (other, other_cues, other_score, other_rows) = two_ranks(train)
    assert torch.equal(one, other)
    assert cues.size == 2048
    assert (cues == other_cues).mean() == pytest.approx(1 / 3, abs=0.05)
    assert score == other_score
    assert score["episodes"] == 101
    assert score["success_rate"] > 0.9
    assert (rows[-1]["env_steps"], rows[-1]["episodes"], other_rows) == (4096, 4096, [])


# HorizonPPO's ranks each judge the noise of their own rollout.
@pytest.mark.parametrize("name", [x for x in ALGORITHMS if x != "HorizonPPO"])
def test_updates_on_two_ranks_equal_those_on_the_joined_batches(two_ranks, name):
    """One rank with twice the environments is given both ranks' steps, and both ranks' draws."""
    is_on_policy = name.endswith(("A2C", "PPO", "TRPO"))
    begin_burst = BurstSampler.begin_burst

    def train(ranks, total_steps=96):
        model = ALGORITHMS[name](**SCALED if is_on_policy else {})
        settings = {"num_envs": 8 // ranks, "batch_size": 32 // ranks, "steps_per_round": 32}
        # Adam would hide a gradient of the wrong size.
        with patch("torch.optim.Adam", lambda x, rate, *_, **__: torch.optim.SGD(x, rate)):
            trainer = fit(
                "CartPole-v1",
                total_steps,
                model,
                trainer={"devices": ranks},
                **settings,
                wrappers=[{"class_path": "tests.support.toy_envs.Perilous"}],
            )
        return weights(trainer)

    def record(rank):
        chunks, draws = [], []

        def spy(self, *arguments):
            begin_burst(self, *arguments)
            for steps, lengths in (spans.T for spans in self.pending):
                # Step t × 4 + i is step t × 8 + rank × 4 + i of the joined replay.
                draws.append(np.stack([steps // 4 * 8 + rank * 4 + steps % 4, lengths], axis=1))

        with recording(chunks), patch.object(BurstSampler, "begin_burst", spy):
            return train(2), chunks, draws

    def joined_training(*shares):
        steps = map(torch.cat, zip(*(share[1] for share in shares), strict=True))
        draws = map(np.concatenate, zip(*(share[2] for share in shares), strict=True))
        extend = Experience.add

        def draw_joined(self, replay, first_step, minibatches):
            self.pending = deque(next(draws) for _ in range(minibatches))

        def replace(self, chunk, *rest):
            extend(self, torch.cat([next(steps) for _ in range(chunk.shape[1])], 1), *rest)

        with (
            patch.object(Experience, "add", replace),
            patch.object(BurstSampler, "begin_burst", draw_joined),
        ):
            return train(1)

    first, second = two_ranks(record)
    torch.testing.assert_close(first[0], joined_training(first, second), atol=2e-5, rtol=0)
    assert (first[0] - joined_training(first, first)).abs().max() > 1e-3


def test_the_level_moves_on_every_rank_at_once(two_ranks):
    class Spied(Curriculum):
        def _advance(self, env_steps):
            self.moves = [*getattr(self, "moves", []), env_steps]
            super()._advance(env_steps)

    def train(rank):
        curriculum = Spied([{"delay": 0}, {"delay": 1}], mastery=0.7, mastery_episodes=20)
        fit("Recall-v0", 640, callbacks=[curriculum], trainer=TWO)
        return curriculum.moves

    moves, other_moves = two_ranks(train)
    assert moves == other_moves
    assert 20 <= moves[0] < 640


def test_no_rank_counts_the_steps_that_its_batch_spends_on_resets(two_ranks):
    def train(rank):
        Ledger.entries, model = {}, ALGORITHMS["HorizonPPO"](**SCALED)
        settings = {"env_kwargs": {"ends": "next step"}, "num_envs": 4, "trainer": TWO}
        trainer = fit(f"{Ledger.__module__}:Ledger", 160, model, **settings)
        return trainer.datamodule.clock.env_steps, len(Ledger.entries), weights(trainer)

    (counted, played, one), (also_counted, also_played, other) = two_ranks(train)
    assert counted == also_counted == played + also_played
    assert torch.equal(one, other)


def test_one_rank_stops_them_all(two_ranks):
    class Stop(Callback):
        def on_train_batch_end(self, trainer, *_):
            trainer.should_stop |= trainer.global_rank == 1 and trainer.global_step == 6

    def train(rank):
        return fit("Recall-v0", 640, callbacks=[Stop()], trainer=TWO).global_step

    one, other = two_ranks(train)
    assert 6 <= one == other <= 8  # by the round's end


def test_only_the_first_rank_writes(two_ranks):
    def train(rank):
        settings = {**TWO, "default_root_dir": f"rank_{rank}"}
        fit("Recall-v0", 128, callbacks=[Evaluation(64, episodes=1)], trainer=settings)

    two_ranks(train)
    assert [path.name for path in Path().iterdir()] == ["rank_0"]


def test_a_checkpoint_opens_and_trains_on_with_any_number_of_ranks(two_ranks, caplog):
    def train(total_steps, devices, ckpt_path=LAST):
        callbacks, settings = [Evaluation(episodes=0)], {"devices": devices}
        trainer = fit("Recall-v0", total_steps, None, callbacks, 0, ckpt_path, settings)
        return weights(trainer), trainer.datamodule.clock.env_steps

    (trained, _), _ = two_ranks(lambda rank: train(128, 2, None))
    loaded = restore_algorithm(read_checkpoint(LAST)).parameters()
    assert torch.equal(torch.cat([x.flatten() for x in loaded]), trained)
    assert train(192, 1)[1] == 192
    assert "another number of ranks" in caplog.text
    (one, steps), (other, _) = two_ranks(lambda rank: train(256, 2))
    assert steps == 256
    assert torch.equal(one, other)


def test_a_checkpoint_of_two_ranks_is_no_larger_than_two_of_one(two_ranks):
    def size(devices):
        model = PPO(**ON_POLICY, epochs=1, memory=LSTM(32))
        settings = {"num_envs": 128, "batch_size": 512, "steps_per_round": 512}
        trainer = {"devices": devices, "default_root_dir": str(devices)}
        fit(
            "CartPole-v1",
            512 * devices,
            model,
            [Evaluation(episodes=0)],
            **settings,
            trainer=trainer,
        )
        return sum(x.stat().st_size for x in Path(str(devices), "checkpoints").rglob("*"))

    assert two_ranks(lambda rank: size(2))[0] < 2 * size(1)


def test_views_of_one_storage_are_sent_as_views(two_ranks):
    def send(rank):
        ranks, rows = Ranks(rank, 2), [*torch.full((50, 3), float(rank))]
        return [
            (len({x.untyped_storage().data_ptr() for x in sent}), sent[-1].tolist())
            for sent in [*ranks.each(rows), *ranks.to_first(rows)]
        ]

    both = [(1, [0, 0, 0]), (1, [1, 1, 1])]
    assert two_ranks(send) == [both * 2, both]


def test_a3c_says_what_it_supports(two_ranks):
    def train(rank):
        with pytest.raises(UserError) as refusal:
            fit("Recall-v0", 64, A3C(), trainer=TWO)
        return str(refusal.value)

    assert all("A3C runs on one device" in message for message in two_ranks(train))


def test_an_update_of_the_default_sends_nothing_beside_its_gradient(two_ranks):
    class Count(Callback):
        def on_train_batch_start(self, *_):
            self.spy = patch.object(torch.distributed, "all_reduce", side_effect=AssertionError)
            self.spy.start()

        def on_before_optimizer_step(self, *_):
            self.spy.stop()

    def train(rank):
        return fit("Recall-v0", 128, ALGORITHMS["HorizonPPO"](), [Count()], trainer=TWO).global_step

    assert min(two_ranks(train)) > 0
