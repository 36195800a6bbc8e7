"""What the default and its regret-matching sibling share: one trunk, and several discounts."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from gymnasium.spaces import Discrete
from torch import Tensor

from pomdp_rl.algorithms.policy_gradient.base import FIRST_POLICY_SCALE, PolicyGradient
from pomdp_rl.callbacks import EntropyDecay
from pomdp_rl.core.errors import UserError, require_at_least, require_fraction
from pomdp_rl.data import EnvDataModule, OnPolicyStream, Trajectory, without_observations
from pomdp_rl.data.datamodule import datamodule_of
from pomdp_rl.data.trajectory import Columns
from pomdp_rl.functional import band_weights
from pomdp_rl.learning import exploration
from pomdp_rl.learning.forecast import Forecast
from pomdp_rl.learning.horizons import SignalMeter, bands_of, rising_discounts
from pomdp_rl.learning.returns import rollout_returns
from pomdp_rl.learning.value_scale import ValueScale
from pomdp_rl.networks.choices import PartLogits, has_few_combinations
from pomdp_rl.networks.heads import Output
from pomdp_rl.networks.network import Inputs, Outputs
from pomdp_rl.networks.tally import Tally
from pomdp_rl.policies.distributions import Categorical, DistributionHead, Gaussian
from pomdp_rl.policies.policy import FEATURES, Decision
from pomdp_rl.spaces.actions import Actions


class HorizonAlgorithm(PolicyGradient):
    """One trunk gives the policy, a value for each discount, and a forecast of the next input.

    The advantage under gamma is a sum of bands: the advantage under the shortest discount, and
    what each longer discount adds. A band counts by the share of its gradient that is not noise.

    Args:
        shorter_gammas: Rising discounts. Those below gamma are learned beside it.
        least_weight: Band k, counted from 0, has a weight of at least this to the power k.
        forecast_weight: With a memory: the weight of the forecast's mean squared error in the loss.
        entropy_decay_fraction: Last part of the run, over which the entropy's and the barrier's
            weights, or the share of uniform actions, fall to 0.
        shared_trunk: Must be true.
        normalise_advantages: Must be true.
        shorter_lambda: The shorter discounts' λ; by default gae_lambda, which is always gamma's.
        epochs: Passes over each rollout.
        value_lambda: The λ of the target for gamma's value; by default gae_lambda.
        forecast_reward: The forecast also predicts the reward.
        joint_choice: Make a MultiDiscrete action one choice, if it has at most 256 combinations.
        tally: With a memory: keep what each action did in the episode, for that action's logit.
    """

    entropy_share: Tensor
    forecast: Forecast | None
    tally: Tally | None
    part_logits: PartLogits | None
    novelty: exploration.Novelty | None

    def __init__(
        self,
        shorter_gammas: Sequence[float] = (0.0, 0.7, 0.93),
        least_weight: float = 0.25,
        forecast_weight: float = 3.0,
        entropy_decay_fraction: float = 0.0,
        shared_trunk: bool = True,
        normalise_advantages: bool = True,
        shorter_lambda: float | None = None,
        epochs: int = 4,
        value_lambda: float | None = None,
        forecast_reward: bool = False,
        joint_choice: bool = False,
        tally: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            shared_trunk=shared_trunk, normalise_advantages=normalise_advantages, **kwargs
        )
        if not (shared_trunk and normalise_advantages):
            name = type(self).__name__
            raise UserError(f"{name} needs shared_trunk and normalise_advantages to be true.")
        require_fraction(least_weight=least_weight, shorter_lambda=shorter_lambda)
        require_fraction(value_lambda=value_lambda)
        require_at_least(0, forecast_weight=forecast_weight)
        require_at_least(1, epochs=epochs)
        self.least_weight, self.forecast_weight, self.epochs = least_weight, forecast_weight, epochs
        self.gammas = rising_discounts(shorter_gammas, self.gamma)
        shorter_lambda = self.gae_lambda if shorter_lambda is None else shorter_lambda
        self.lambdas = [*[shorter_lambda] * (len(self.gammas) - 1), self.gae_lambda]
        self.value_lambda = self.gae_lambda if value_lambda is None else value_lambda
        self.progress = 0.0  # the share of the run that was done when the round began
        self.register_buffer("entropy_share", torch.tensor(1.0), persistent=False)
        self.own_callbacks.append(EntropyDecay(entropy_decay_fraction))

    @abstractmethod
    def objective(
        self, policy: Categorical | Gaussian, outputs: Outputs, batch: Trajectory
    ) -> Tensor:
        """What the policy should raise, at each step."""

    def training_step(self, batch: Trajectory) -> Tensor:
        """Raise the objective on one minibatch, and fit the values and the forecast."""
        policy, outputs = self.policy_and_outputs(batch)
        value_error = F.mse_loss(outputs.values, batch["value_target"], reduction="none")
        losses = {
            "loss/policy": -self.mean(self.objective(policy, outputs, batch), batch),
            "loss/v": self.mean(value_error, batch),
        }
        loss = losses["loss/policy"] + self.value_weight * losses["loss/v"]
        if self.forecast:
            losses["loss/forecast"] = self.mean(self.forecast.error(outputs.features, batch), batch)
            loss = loss + self.forecast_weight * losses["loss/forecast"]
        self.metrics.record({name: x.detach() for name, x in losses.items()})
        self.record_kl(policy, batch)
        return loss

    @without_observations
    def label(self, trajectory: Trajectory) -> Columns:
        """Give each step of a rollout its advantage, its returns and its log-probability.

        The exploration bonus has its own value, the first, and is never added to the rewards.
        """
        gammas, lambdas, count = self.gammas, self.lambdas, len(self.gammas)
        rewards = trajectory["reward"][..., None].expand(-1, -1, count)
        if self.novelty:
            bonus = self.novelty.bonus(trajectory, self.ranks)
            rewards = torch.cat([bonus[..., None], rewards], dim=-1)
            gammas, lambdas = [exploration.GAMMA, *gammas], [exploration.LAMBDA, *lambdas]

        def returns_under(lambdas: Sequence[float]) -> Tensor:
            settings = (torch.tensor(x, dtype=torch.float32) for x in (gammas, lambdas))
            return rollout_returns(trajectory, *settings, rewards=rewards)  # type: ignore[misc]

        returns = returns_under(lambdas)
        advantage = self.weighed_advantage(returns - trajectory["value"], trajectory)
        if self.value_lambda != self.gae_lambda:
            returns = returns_under([*lambdas[:-1], self.value_lambda])
        labels = {"return": returns[..., -1], "value_target": self.value_targets(returns)}
        labels |= self.forecast.labels(trajectory) if self.forecast else {}
        return labels | self.policy_labels(advantage, trajectory)

    def weighed_advantage(self, advantages: Tensor, rollout: Trajectory) -> Tensor:
        """Combine the ``(B, T, values)`` advantages into the advantage that the policy follows."""
        curiosity, advantages = advantages.tensor_split([int(bool(self.novelty))], dim=-1)
        bands = bands_of(advantages)
        curiosity = self.in_one_unit(curiosity) if self.novelty else curiosity
        shares = self.signal_shares(
            torch.cat([curiosity, self.in_one_unit(bands)], dim=-1), rollout
        )
        weights = band_weights(shares[-len(self.gammas) :], self.least_weight)
        self.metrics.record({f"policy/band_{n}": x for n, x in enumerate(weights[1:], start=2)})
        advantage = bands @ weights
        if not self.novelty:
            return advantage
        weight = exploration.bonus_weight(rollout, shares[0], self.progress, self.ranks)
        self.metrics.record({"policy/bonus_weight": weight})
        return exploration.with_bonus(
            advantage, curiosity[..., 0], rollout["reward"], weight, self.ranks
        )

    def in_one_unit(self, advantages: Tensor) -> Tensor:
        """Divide by the advantages' mean size, so that every rollout counts alike."""
        size = self.ranks.mean(advantages.abs().mean(dtype=torch.float64)).float()
        return advantages / torch.where(size > 0, size, 1)

    def signal_shares(self, bands: Tensor, rollout: Trajectory) -> Tensor:
        """The share of each band's policy gradient that is not noise."""
        score = self.distribution.of(rollout["distribution"]).score(rollout["action"])
        bands, score, features = (x.flatten(0, 1) for x in (bands, score, rollout[FEATURES]))
        return self.signal.update(bands, score, features, self.ranks)

    def policy(self, inputs: Inputs, explore: bool) -> Decision:
        return self.decide(self.outputs(inputs), inputs, explore)

    def decide(self, outputs: Outputs, inputs: Inputs, explore: bool) -> Decision:
        """The policy, and what ``label`` will need of this step."""
        distribution = self.distribution_from(outputs, inputs, explore)
        recorded = {"distribution": distribution.params, FEATURES: outputs.features.float()}
        recorded["value"] = self.value_scale.undo(outputs.values)
        if self.novelty and explore:
            recorded["novelty_code"] = self.novelty.code(inputs)
        return Decision(distribution, recorded=recorded, hidden_state=outputs.hidden_state)

    def outputs(self, inputs: Inputs) -> Outputs:
        """The network's outputs, with what the parts' logits and the tally add to the policy."""
        with self.policy_precision():
            outputs: Outputs = self.network(inputs)
        if self.part_logits:
            outputs = outputs._replace(policy=outputs.policy + self.part_logits(outputs.features))
        if self.tally:
            terms, state = self.tally(outputs.features, inputs)
            outputs = outputs.joined(Outputs(hidden_state=state))
            outputs = outputs._replace(policy=outputs.policy + terms)
        return outputs

    def distribution_from(self, outputs: Outputs, inputs: Inputs, explore: bool) -> Any:
        """The distribution of actions. ``explore`` is set while collecting and learning."""
        return self.distribution(outputs.policy, self.allowed(inputs))

    def policy_and_outputs(self, inputs: Inputs) -> tuple[Categorical | Gaussian, Outputs]:
        outputs = self.outputs(inputs)
        return self.distribution_from(outputs, inputs, explore=True), outputs

    def value(self, inputs: Inputs) -> Tensor:
        """The value under each discount, in the rewards' units."""
        return self.value_scale.undo(self.network(inputs).values)

    def build_networks(self) -> None:
        spec, settings, actions = self.spec, self.hparams, self.spec.actions
        has_parts = len(actions.choices) > 1
        is_joint = settings["joint_choice"] and len(actions.leaves) == 1
        self.lists_actions |= is_joint and has_parts and has_few_combinations(actions)
        choice = Actions(Discrete(actions.combinations)) if self.lists_actions else actions
        count = len(self.gammas) + settings["exploration_bonus"]
        self.network = self.make_network(policy=choice.width, values=count, gives_features=True)
        last: Any = self.network.head[-1]
        with torch.no_grad():
            last.weight *= FIRST_POLICY_SCALE
        features, has_memory = last.in_features, bool(self.state_size)
        self.distribution = DistributionHead(choice, settings["initial_std"])
        self.value_scale = ValueScale(self.value_scale.follows, count)
        self.signal = SignalMeter(count, choice.width, features)
        self.forecast = self.tally = self.part_logits = self.novelty = None
        with_reward = settings["forecast_reward"]
        if has_memory and self.forecast_weight and Forecast.width(spec, with_reward):
            self.forecast = Forecast(spec, features, with_reward)
        if has_parts and self.lists_actions:
            self.part_logits = PartLogits(actions, features)
        if has_memory and settings["tally"] and len(choice.choices) == 1 and Tally.suits(spec):
            self.tally = Tally(spec, features, self.state_size)
            self.share_hidden_state(self.tally)
        if settings["exploration_bonus"]:
            self.novelty = exploration.Novelty(spec)

    def make_reward_bonus(self) -> None:
        """Its bonus has a value of its own, and stays out of the rewards."""

    def make_stream(self, data: EnvDataModule) -> OnPolicyStream:
        return self.rollout_stream(data, self.epochs)

    def on_train_epoch_start(self) -> None:
        self.progress = datamodule_of(self.trainer).clock.progress

    def adapted(self, state: Mapping[str, Tensor], arguments: Mapping[str, Any]) -> Columns:
        """Each discount's value starts as that of the other run's nearest discount."""
        own, taken = self.state_dict(), {**state}
        if "shorter_gammas" not in arguments:
            return taken
        theirs = torch.tensor(rising_discounts(arguments["shorter_gammas"], arguments["gamma"]))
        nearest = (torch.tensor(self.gammas)[:, None] - theirs).abs().argmin(1)
        for path, layer in self.named_modules():
            if isinstance(layer, Output) and (rows := range(len(layer.bias))[layer.value_rows]):
                for name in {f"{path}.weight", f"{path}.bias"} & state.keys():
                    first = rows[0] + bool(self.novelty)
                    before, values, after = state[name].tensor_split([first, first + len(theirs)])
                    if len(values) == len(theirs):  # or else the networks differ, and are refused
                        taken[name] = torch.cat([before, values[nearest], after])
        # These are measured anew, and a forecast may have been turned on or off.
        forecast = () if self.forecast and "forecast.gate.bias" in state else ("forecast.",)
        new = "value_scale.", "signal.", "sharpness", *forecast
        kept = {name: x for name, x in taken.items() if not name.startswith(new)}
        return kept | {name: x for name, x in own.items() if name.startswith(new)}

    def start_from(self, state: Mapping[str, Tensor]) -> None:
        super().start_from(state)
        for part in filter(None, [self.signal, self.novelty]):
            part.forget()
