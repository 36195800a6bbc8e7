"""Seeded random episodes, against the environments' own logs."""

import numpy as np
import pytest
import torch

from pomdp_rl.data import minibatches
from pomdp_rl.data.sequences import SequencePlan, n_step_sequences
from pomdp_rl.data.transitions import n_step_transitions
from tests.support.collecting import collect, lambda_transitions
from tests.support.toy_envs import Noise

GAMMA = 0.9


class Case:
    def __init__(self, seed, look_back=0):
        random = np.random.default_rng(seed)
        self.envs, self.stack, self.n_step = random.integers(1, 6, 3).tolist()
        self.history, self.padding = int(random.integers(7)), ["repeat", "zeros"][seed % 2]
        rounds = random.integers(1, 45, 3).tolist()
        Noise.logs.clear()
        self.replay, self.seen = collect(
            "Noise-v0",
            {"shape": (2, 2)},
            rounds,
            num_envs=self.envs,
            seed=seed,
            look_back=look_back,
            frame_stack=self.stack,
            frame_padding=self.padding,
            action_history=self.history,
        )
        self.steps = torch.arange(sum(rounds[:-1]) * self.envs, sum(rounds) * self.envs)

    def onward(self, step):
        """The logs from this step to the end of its episode, or to the newest."""
        time, env = divmod(step, self.envs)
        log = Noise.logs[env][time:]
        ends = [k for k, logged in enumerate(log) if logged.terminated or logged.truncated]
        return log[: ends[0] + 1] if ends else log

    def assert_shows(self, inputs, row, frames, actions):
        filler = frames[0] * (self.padding == "repeat")
        assert np.array_equal(inputs.frames[row], ([filler] * self.stack + frames)[-self.stack :])
        assert inputs.actions[row].tolist() == ([-1] * self.history + actions)[len(actions) :]


@pytest.fixture(params=range(16))
def case(request):
    return Case(request.param)


def test_replay_and_actor_see_each_episodes_own_history(case):
    inputs = case.replay.inputs(case.steps)
    for row, step in enumerate(case.steps.tolist()):
        logged = case.onward(step)[0]
        case.assert_shows(inputs, row, logged.frames[:-1], logged.actions[:-1])
        case.assert_shows(case.seen, step, logged.frames[:-1], logged.actions[:-1])


def test_n_step_transitions(case):
    batch = n_step_transitions(case.replay, [], GAMMA, case.n_step)(case.steps)
    for row, step in enumerate(case.steps.tolist()):
        window = case.onward(step)[: case.n_step]
        total = sum(GAMMA**k * logged.reward for k, logged in enumerate(window))
        assert batch.action[row] == window[0].actions[-1]
        assert batch.reward[row].item() == pytest.approx(total, abs=1e-5)
        if window[-1].terminated:
            assert batch.discount[row] == 0
        else:
            assert batch.discount[row].item() == pytest.approx(GAMMA ** len(window))
            case.assert_shows(batch.next_inputs, row, window[-1].frames, window[-1].actions)


def test_lambda_returns_are_the_weighted_mean_of_n_step_returns(case):
    def value(inputs):
        return inputs.frames[:, -1, 0, 0].float()

    batch = lambda_transitions(case.replay, int(case.steps[0]), GAMMA, 0.7, value)(case.steps)
    for row, step in enumerate(case.steps.tolist()):
        total, returns = 0, []
        for k, logged in enumerate(case.onward(step)):
            total += GAMMA**k * logged.reward
            rest = 0 if logged.terminated else int(logged.frames[-1][0, 0])
            returns.append(total + GAMMA ** (k + 1) * rest)
        shares = [0.3 * 0.7**k for k in range(len(returns) - 1)] + [0.7 ** (len(returns) - 1)]
        assert batch.reward[row].item() == pytest.approx(np.dot(shares, returns), abs=1e-3)


def test_frames_are_stored_once_as_uint8():
    replay, _ = collect("pomdp_rl/Curriculum-v0", {}, [50] * 3, num_envs=4, frame_stack=4)
    stored = [*replay._buffer.storage[:].values(), *replay._after_truncation.values()]
    one_round = 4 * 50 * 84 * 84 * 3
    assert one_round < sum(x.nbytes for x in stored) < 1.1 * one_round


def test_last_frames_of_overwritten_truncations_are_dropped():
    episodes = [([0, 1], [0], "truncated")]
    replay, _ = collect("Scripted-v0", {"episodes": episodes}, [10] * 5)
    assert list(replay._after_truncation) == list(range(40, 50))


def sequences_of(window):
    """For each sequence, the rows of ``window.inputs`` that hold its steps, in order."""
    sequence, time = (
        (window.slots // window.length).tolist(),
        (window.slots % window.length).tolist(),
    )
    rows = [[k for k, x in enumerate(sequence) if x == number] for number in range(window.count)]
    assert [[time[k] for k in own] for own in rows] == [[*range(len(own))] for own in rows]
    return rows


@pytest.mark.parametrize(
    "plan",
    [SequencePlan(4, restart_for_targets=True), SequencePlan(1), SequencePlan(5, True, 3)],
    ids=["the paper's", "one step", "burn-in"],
)
@pytest.mark.parametrize("seed", range(8))
def test_sequences_hold_their_own_episode_and_nothing_else(plan, seed):
    case = Case(seed, look_back=plan.burn_in)
    drawn = torch.arange(case.replay.oldest, case.replay.written)
    batch = n_step_sequences(case.replay, plan, GAMMA, case.n_step)(drawn)
    next_window = batch.next_window or batch.window
    rows, next_rows = sequences_of(batch.window), sequences_of(next_window)
    burned = batch.burned.tolist()
    learned = 0
    for number, step in enumerate(drawn.tolist()):
        age = len(case.onward(step)[0].actions) - 1
        earliest = step - min(age, plan.burn_in) * case.envs
        assert (number in burned) == (0 < plan.burn_in <= age)
        if plan.stored_state:  # the stand-in actor's state is its frame's first number
            assert batch.state[number] == case.onward(earliest)[0].frames[-2][0, 0]
        if number in burned:
            prefix = sequences_of(batch.burn_in)[burned.index(number)]
            for row, logged in zip(prefix, case.onward(earliest)[: plan.burn_in], strict=True):
                case.assert_shows(
                    batch.burn_in.inputs, row, logged.frames[:-1], logged.actions[:-1]
                )

        episode = case.onward(earliest if age < plan.burn_in else step)
        for time, logged in enumerate(episode[: plan.length]):
            row, returned = rows[number][time], episode[time : time + case.n_step]
            assert (batch.learned[learned], batch.action[learned]) == (row, logged.actions[-1])
            case.assert_shows(batch.window.inputs, row, logged.frames[:-1], logged.actions[:-1])
            total = sum(GAMMA**k * x.reward for k, x in enumerate(returned))
            discount = 0 if returned[-1].terminated else GAMMA ** len(returned)
            assert batch.reward[learned].item() == pytest.approx(total, abs=1e-5)
            assert batch.discount[learned].item() == pytest.approx(discount)
            following = next_rows[number][time + len(returned) - plan.restart_for_targets]
            assert batch.following[learned] == following
            if discount:
                case.assert_shows(next_window.inputs, following, *returned[-1][:2])
            learned += 1
    assert learned == len(batch.reward)


@pytest.mark.parametrize("group_bytes", [1, 200, 10**6])
def test_gathering_in_groups_gives_the_same_minibatches(monkeypatch, group_bytes):
    monkeypatch.setattr(minibatches, "GROUP_BYTES", group_bytes)
    case = Case(3)
    gather = n_step_transitions(case.replay, ["value"], GAMMA, case.n_step)
    drawn = torch.randint(case.replay.oldest, case.replay.written, (7, 3))
    grouped = minibatches.in_groups(gather, drawn, case.replay._spec)
    torch.testing.assert_close(list(grouped), list(map(gather, drawn)))
