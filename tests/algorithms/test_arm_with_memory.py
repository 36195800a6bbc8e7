import pytest
import torch
from lightning import Callback

from pomdp_rl.algorithms import ARM
from pomdp_rl.callbacks import Evaluation
from pomdp_rl.data.sequences import as_tiles, tile_starts
from pomdp_rl.data.transitions import n_step_transitions
from pomdp_rl.networks import GRU, LSTM
from tests.support.training import fit

NOISE = {"env_kwargs": {"shape": (20, 20)}, "frame_stack": 2, "action_history": 1}
KINDS = {"n-step": {}, "λ": {"td_lambda": 0.8}, "off-policy": {"cache_steps": 512}}


@pytest.mark.parametrize("length", [1, 3, 50])
def test_tiles_hold_each_step_once(length):
    class Check(Callback):
        def on_train_epoch_end(self, trainer, _):
            replay = trainer.datamodule.playing.replay
            gather = as_tiles(replay, n_step_transitions(replay, [], 0.9, 2), length, 2)
            learned.extend(gather(tile_starts(replay, replay.oldest, length)).steps.tolist())

    learned = []
    fit("Noise-v0", 192, {"memory": GRU(4)}, [Check()], **NOISE)
    assert sorted(learned) == [*range(192)]


@pytest.mark.parametrize("shared_trunk", [False, True])
def test_learning_sees_what_the_actor_saw(shared_trunk):
    """While the weights stand still, V and V′ are the values that the actor stored."""

    class Spied(ARM):
        def training_step(self, batch):
            replay = self.trainer.datamodule.playing.replay
            torch.testing.assert_close(
                self._rows_of(batch)[:, 0], replay.read("value", batch.steps)
            )
            goes_on = ~replay.ended(replay.onward(batch.steps, 2)).any(-1)
            later = replay.read("value", batch.steps[goes_on] + 2 * replay.num_envs)
            torch.testing.assert_close(self._next_value(batch)[goes_on], later)
            checked.append(len(later))
            return super().training_step(batch)

    checked = []
    model = Spied(
        learning_rate=0.0, memory=LSTM(8), n_step=2, sequence_length=3, shared_trunk=shared_trunk
    )
    fit("Noise-v0", 192, model, **NOISE)
    assert sum(checked) > 100


@pytest.mark.parametrize("kind", KINDS)
def test_it_recalls_a_cue(kind):
    evaluation, model = (
        Evaluation(episodes=200),
        {
            "memory": LSTM(16),
            "shared_trunk": True,
            "advantage_head": True,
            "epsilon_start": 0.1,
            "epsilon_end": 0.1,
            **KINDS[kind],
        },
    )
    settings = {"num_envs": 32, "batch_size": 96, "steps_per_round": 384, "updates_per_round": 12}
    fit("Recall-v0", 3840, model, [evaluation], env_kwargs={"delay": 2}, **settings)
    assert evaluation.scores["Recall-v0"]["success_rate"] > 0.9
