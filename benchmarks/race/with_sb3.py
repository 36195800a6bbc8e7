"""sb3-contrib's side: RecurrentPPO, with one LSTM for the actor and the critic."""

import argparse

import popgym  # noqa: F401  (registers its tasks)
from gymnasium.wrappers import FlattenObservation
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env

from benchmarks.race.finish import Finish, side_parser

WIDTH, ROLLOUT = 64, 128


class Judge(BaseCallback):
    def __init__(self, given: argparse.Namespace) -> None:
        super().__init__()
        self._finish, self._is_over = Finish(given), False
        self._returns: list[float] = []

    def _on_rollout_start(self) -> None:
        self._is_over = self._finish.is_over(self.num_timesteps, self._returns)
        self._returns = []

    def _on_step(self) -> bool:
        self._returns += [x["episode"]["r"] for x in self.locals["infos"] if "episode" in x]
        return not self._is_over


def main() -> None:
    parser = side_parser(__doc__)
    parser.add_argument("--gamma", type=float, default=0.99)
    parser.add_argument("--envs", type=int, default=16)
    given = parser.parse_args()
    # RecurrentPPO fails on a MultiDiscrete observation, so it is given one-hot vectors.
    task = f"popgym-{given.task}-v0"
    envs = make_vec_env(task, given.envs, given.seed, wrapper_class=FlattenObservation)
    network = {"lstm_hidden_size": WIDTH, "enable_critic_lstm": False, "shared_lstm": True}
    agent = RecurrentPPO(
        "MlpLstmPolicy", envs, learning_rate=2.5e-3, n_steps=ROLLOUT, batch_size=512, n_epochs=4,
        gamma=given.gamma, ent_coef=0.01, policy_kwargs=network, seed=given.seed, device="cpu",
    )  # fmt: skip
    agent.learn(10**9, Judge(given))


if __name__ == "__main__":
    main()
