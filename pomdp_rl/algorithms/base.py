"""The parts that every algorithm shares: networks, optimiser, schedules and normalisation."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal

import numpy as np
import torch
from lightning import Callback
from torch import Tensor
from torch.nn.utils import clip_grad_norm_, clip_grad_value_

from pomdp_rl.algorithms.lifecycle import Lifecycle
from pomdp_rl.callbacks import LearningRateDecay
from pomdp_rl.core.devices import to_device
from pomdp_rl.core.errors import (
    UserError,
    require_at_least,
    require_fraction,
    require_one_of,
    require_positive,
)
from pomdp_rl.data.datamodule import EnvDataModule
from pomdp_rl.data.replay import Columns, Replay, Steps
from pomdp_rl.data.streams.base import Stream
from pomdp_rl.data.trajectory import Trajectory, Window, moved
from pomdp_rl.functional import combinations_allowed
from pomdp_rl.networks import Encoder, Memory, MemoryLayer, Network, Preprocessing
from pomdp_rl.networks.flat_weights import trainable, weights_of
from pomdp_rl.networks.heads import DenseHead, wake
from pomdp_rl.networks.modes import eval_mode, modal_layers
from pomdp_rl.networks.muon import Muon
from pomdp_rl.networks.network import Head, Inputs, side_input
from pomdp_rl.networks.normaliser import RewardUnit
from pomdp_rl.policies.policy import Decision
from pomdp_rl.spaces.side_inputs import ACTION_MASK
from pomdp_rl.spaces.spec import AgentSpec

MAX_LISTED_ACTIONS = 4096
PASS_BATCH = 256  # steps that a network is shown at once, outside an update


class Algorithm(Lifecycle):
    """Owns networks, a policy and a loss. It never steps an environment.

    Args:
        gamma: Discount.
        learning_rate: The optimiser's.
        adam_betas: Adam's moment decay rates. The first is Muon's momentum too.
        learning_rate_decay_fraction: Last part of the run, over which the learning rate falls to 0.
        late_learning_rate: The learning rate from late_learning_rate_steps on.
        late_learning_rate_steps: Environment steps before that change.
        max_grad_norm: Longer gradients are scaled down to this before Adam takes them.
        encoder: By default, Convolutional for images and Flat for vectors.
        memory: Such as LSTM, between the encoder and the dense layers.
        hidden_sizes: Widths of the dense layers.
        centre_pixels: Scale pixels to [−2, 2] in place of [0, 1].
        normalise_observations: By the running mean and standard deviation. Pixels and categories
            are not.
        normalise_values: Count returns in their running standard deviation; or, under a method
            that fits Q, in a unit that follows the rewards' size.
        optimizer: Adam; or Muon, which takes orthogonal steps in the hidden layers.
        normalise_pixels: Standardise them about their running mean image, which takes a fixed
            background away.
    """

    lists_actions = True  # its networks have an output for each whole action
    scales_own_values = False  # so that ``normalise_values`` leaves its rewards alone
    has_critic = False  # one that acting does not need, and that may so see a privileged state
    reward_unit: RewardUnit | None

    def __init__(
        self,
        gamma: float = 0.99,
        learning_rate: float = 1e-4,
        adam_betas: tuple[float, float] = (0.9, 0.999),
        learning_rate_decay_fraction: float = 0.0,
        late_learning_rate: float | None = None,
        late_learning_rate_steps: int | None = None,
        max_grad_norm: float | None = None,
        encoder: Encoder | None = None,
        memory: Memory | None = None,
        hidden_sizes: Sequence[int] = (256,),
        centre_pixels: bool = False,
        normalise_observations: bool = False,
        normalise_values: bool = False,
        optimizer: Literal["adam", "muon"] = "adam",
        normalise_pixels: bool = False,
    ) -> None:
        super().__init__()
        require_fraction(gamma=gamma)
        if not all(0 <= beta < 1 for beta in adam_betas):
            raise UserError(f"adam_betas must be at least 0 and below 1, not {list(adam_betas)}.")
        require_one_of(("adam", "muon"), optimizer=optimizer)
        require_positive(max_grad_norm=max_grad_norm)
        require_at_least(1, hidden_sizes=min(hidden_sizes, default=1))
        self.save_hyperparameters(logger=False)  # a subclass's too
        self.gamma, self.max_grad_norm, self.epsilon, self.state_size = gamma, max_grad_norm, 0.0, 0
        late = late_learning_rate, late_learning_rate_steps
        decay = LearningRateDecay(learning_rate, learning_rate_decay_fraction, *late)
        self.own_callbacks: list[Callback] = [decay]  # those that it cannot be right without
        self._modal_layers: list[torch.nn.Module] = []

    @abstractmethod
    def build_networks(self) -> None:
        """Create the networks for ``self.spec``, each with ``make_network``."""

    @abstractmethod
    def policy(self, inputs: Inputs, explore: bool) -> Decision:
        """Decide at each step of a trajectory. ``explore`` is set while collecting."""

    @abstractmethod
    def make_stream(self, data: EnvDataModule) -> Stream:
        """The source of its minibatches."""

    def label(self, replay: Replay, first_step: int) -> Columns:
        """Keys for the latest steps, worked out once before they are learned from.

        Args:
            first_step: The first that was collected since the last call.
        """
        return {}

    def build(self, spec: AgentSpec) -> None:
        """Create all of its modules, once the spaces are known."""
        actions, settings = spec.actions, self.hparams
        too_many = len(actions.choices) > 1 and actions.combinations > MAX_LISTED_ACTIONS
        if self.lists_actions and (actions.is_continuous or too_many):
            raise UserError(
                f"{type(self).__name__} needs Discrete actions, or MultiDiscrete ones with at most "
                f"{MAX_LISTED_ACTIONS:,} combinations, not {spec.action_space}. Use ppo.yaml."
            )
        if spec.privileged and not self.has_critic:
            raise UserError(
                f"{type(self).__name__} acts on its values, so they cannot see data.privileged. "
                "Use default.yaml, another policy gradient, or sac.yaml."
            )
        self.spec, self.state_size = spec, 0
        self.preprocess = Preprocessing(
            spec,
            centre_pixels=settings["centre_pixels"],
            normalise=settings["normalise_observations"],
            normalise_pixels=settings["normalise_pixels"],
        )
        scales_rewards = settings["normalise_values"] and not self.scales_own_values
        self.reward_unit = RewardUnit() if scales_rewards else None
        self.build_networks()
        self._modal_layers = modal_layers(self)

    def start_from(self, state: Mapping[str, Tensor]) -> None:
        """Take another run's weights and running scales, for a task that may differ."""
        self.load_state_dict(state)

    def make_network(self, outputs: int, head: Head = DenseHead, **options: Any) -> Network:
        """The configured encoder, memory and dense layers, with a share of the hidden state."""
        encoder, sizes, memory = (self.hparams[x] for x in ("encoder", "hidden_sizes", "memory"))
        network = Network(
            self.spec, encoder, sizes, outputs, memory, head, self.state_size, **options
        )
        self.state_size += network.state_size
        if self.hparams["normalise_observations"] and not memory:
            wake(network.head)
        return network

    def allowed(self, inputs: Inputs) -> Tensor | None:
        """``(B, T, A)`` flags of the actions that it lists, or of choices; None with no mask."""
        mask = side_input(inputs, ACTION_MASK)
        if mask is None or not self.lists_actions:
            return mask
        return combinations_allowed(mask, self.spec.actions.choices)

    def mean(self, values: Tensor, batch: Trajectory) -> Tensor:
        """The mean of ``(B, T)`` values over a minibatch's valid steps.

        It is weighted so that the ranks' mean is that over all of their steps.
        """
        if not self.state_size:
            return values.mean()
        steps = np.flatnonzero(batch["valid"].cpu().numpy())
        if len(steps) < values.numel():
            values = values.flatten().index_select(0, to_device(steps, values.device))
        mean = values.mean()
        if self.ranks.count == 1:
            return mean
        return mean * (len(steps) / self.ranks.mean(mean.new_full((), len(steps))))

    def in_eval_mode(self) -> AbstractContextManager[None]:
        """For every pass but the one that is learned from: no dropout, and no batch statistics."""
        return eval_mode(self._modal_layers)

    def attention(self) -> Tensor | None:
        """What the memory that acts attended to at the latest decision, if it attends."""
        memories = (x for x in self.acting_network().modules() if isinstance(x, MemoryLayer))
        return next((memory.attention for memory in memories), None)

    def acting_network(self) -> torch.nn.Module:
        """The network that chooses actions, or a module in which it is the first."""
        return self

    def prepared(self, batch: Trajectory) -> Trajectory:
        """A stored trajectory as networks take it: on their device, and as floats."""
        batch = moved(batch, self.device)
        following = batch.get("next", None)
        floats = self.preprocess(batch)
        if following is not None and floats:
            is_shared = all(following.get(key) is batch.get(key) for key in floats)
            for key, values in (floats if is_shared else self.preprocess(following)).items():
                following.set(key, values)
        for key, values in floats.items():
            batch.set(key, values)
        return batch

    def at_steps(
        self, figure: Callable[[Inputs], Tensor], replay: Replay, steps: Steps, after: bool = False
    ) -> Tensor:
        """A figure of today's weights at each of these stored steps, or at what each led to."""
        window, parts = Window(n_step=int(after), length=1 if self.state_size else None), []
        for start in range(0, len(steps), PASS_BATCH):
            batch = self.prepared(window(replay, steps[start : start + PASS_BATCH]))
            parts.append(figure(batch["next"] if after else batch)[:, 0].cpu())
        return torch.cat(parts)

    def measure(self, replay: Replay) -> None:
        """Fit the running scales to the steps that they have not seen yet."""
        before, replay.reward_unit = self.unit_of_rewards, 1.0
        self.rescale(self.sample_scales(replay))
        replay.reward_unit = self.unit_of_rewards
        if before and replay.reward_unit != before:
            with torch.no_grad():
                self.scale_values(before / replay.reward_unit)

    @property
    def unit_of_rewards(self) -> float:
        """That in which it fits Q; 0 while that waits for a first reward."""
        return self.reward_unit.unit.item() if self.reward_unit else 1.0

    def scale_values(self, factor: float) -> None:
        """Multiply every value that its networks give, since the unit of rewards has changed."""

    def sample_scales(self, replay: Replay) -> Columns:
        """What each scale, by its name, needs of the steps that it has not seen yet."""
        first, replay.measured = max(replay.measured, replay.oldest), replay.written
        samples = {}
        if first < replay.written and not self.preprocess.is_settled:
            parts = map(Tensor.numpy, torch.arange(first, replay.written).split(PASS_BATCH))
            keys = [*self.spec.layout, *["own_reward"] * self.spec.previous_reward]
            chunks = ({key: replay.read(key, steps).cpu() for key in keys} for steps in parts)
            samples = {f"preprocess.{k}": x for k, x in self.preprocess.sample(chunks).items()}
        if first < replay.written and self.reward_unit:
            samples["reward_unit"] = replay.read("reward", np.arange(first, replay.written))
        return samples

    def rescale(self, samples: Mapping[str, Tensor]) -> None:
        """Update each named scale on every rank's samples."""
        for name, values in samples.items():
            self.get_submodule(name).update(self.ranks.joined(values))  # type: ignore[operator]

    def configure_optimizers(self) -> torch.optim.Optimizer:
        # Each weight is treated alone, so one optimiser equals one for each network.
        rate, betas = self.hparams["learning_rate"], self.hparams["adam_betas"]
        if self.hparams["optimizer"] == "muon":
            return Muon(self, rate, betas)
        return torch.optim.Adam(trainable(self), rate, betas, fused=True)

    def optimizer_zero_grad(self, epoch: int, batch_idx: int, optimizer: Any) -> None:
        for weight in weights_of(optimizer):  # as zero_grad does, without its profiling wrappers
            weight.grad = None

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        if self.max_grad_norm:
            clip_grad_norm_(weights_of(optimizer), self.max_grad_norm)

    def configure_gradient_clipping(
        self,
        optimizer: torch.optim.Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        # Lightning's refuses fused Adam under mixed precision, though bfloat16 has no loss scale.
        if gradient_clip_val and self.trainer.scaler:
            raise UserError("trainer.gradient_clip_val needs a precision of 32 or bf16-mixed.")
        if gradient_clip_val:
            clip = clip_grad_value_ if gradient_clip_algorithm == "value" else clip_grad_norm_
            clip(weights_of(optimizer), gradient_clip_val)

    def configure_callbacks(self) -> list[Callback]:
        self.refuse_rivals(self.trainer.callbacks)  # type: ignore[attr-defined]
        return self.own_callbacks

    def refuse_rivals(self, callbacks: list[Callback]) -> None:
        """Lightning would drop a user's callback of a class that it adds, without a word."""
        classes = tuple(map(type, self.own_callbacks))
        for callback in callbacks:
            if isinstance(callback, classes) and callback not in self.own_callbacks:
                raise UserError(
                    f"{type(self).__name__} adds its own {type(callback).__name__}. Remove it from "
                    "trainer.callbacks, and set it through the model's arguments."
                )
