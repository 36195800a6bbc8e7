import numpy as np
import pytest

from pomdp_rl import UserError
from pomdp_rl.callbacks import Curriculum
from pomdp_rl.data.teacher import LearningProgress
from pomdp_rl.envs.vector.batch import Episode
from tests.support.training import fit


def taught(method, *returns, episodes=1, epsilon=0.0):
    teacher = LearningProgress(len(returns), method, episodes, epsilon)
    for level, own in enumerate(returns):
        for total_reward in own:
            teacher.observe(Episode(level, total_reward, 5, None))
    return teacher


def shares(teacher):
    random = np.random.default_rng(0)
    return np.bincount([teacher.choose(random) for _ in range(2000)], minlength=3) / 2000


def test_online_smooths_the_changes_of_the_score():
    # Scores of 1, 3 and 2: 0.1 × 2, and then 0.2 + 0.1 × (−1 − 0.2).
    assert taught("online", [0, 2, 3, 3, 1, 3], episodes=2).progress == pytest.approx([0.08])


def test_window_is_the_slope_of_the_last_ten_scores_against_steps():
    assert taught("window", [100, *range(0, 20, 2)]).progress == pytest.approx([2 / 5])


def test_sampling_draws_one_recent_change_of_each_level():
    assert shares(taught("sampling", [0, 3, 3], [0, 1], [0, 0])) == pytest.approx(
        [0.5, 0.5, 0], abs=0.04
    )


@pytest.mark.parametrize("method", ["online", "window", "sampling"])
def test_a_level_that_is_being_forgotten_comes_back(method):
    teacher = taught(method, [9, 6, 3], [0, 1, 2], [9, 9, 9], epsilon=0.3)
    assert shares(teacher) == pytest.approx([0.8, 0.1, 0.1], abs=0.03)


def test_levels_are_tried_until_their_change_is_known():
    assert shares(taught("window", [0, 9], [1], [])) == pytest.approx([0, 0.5, 0.5], abs=0.04)


def test_a_run_logs_each_levels_share_of_the_steps():
    curriculum = Curriculum([{"delay": 0}, {"delay": 2}], teacher="online", teacher_epsilon=1)
    rows = fit("Recall-v0", 1024, callbacks=[curriculum], steps_per_round=1024).logger
    assert rows.column("curriculum/share_2") == pytest.approx([3 / 4], abs=0.06)


def test_a_teacher_takes_no_schedule():
    with pytest.raises(UserError, match="picks every level"):
        Curriculum([{}], steps_per_level=10, teacher="window")
