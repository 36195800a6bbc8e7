"""The parts that every algorithm shares: networks, optimiser, schedules and normalisation."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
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
from pomdp_rl.data.streams.base import Stream
from pomdp_rl.data.trajectory import Columns, Trajectory, moved, without_observations
from pomdp_rl.functional import combinations_allowed
from pomdp_rl.learning.reward_bonus import RewardBonus
from pomdp_rl.learning.value_scale import Follows, ValueScale
from pomdp_rl.networks import Encoder, Memory, MemoryLayer, Network, Preprocessing
from pomdp_rl.networks.flat_weights import trainable, weights_of
from pomdp_rl.networks.heads import DenseHead, open_relus
from pomdp_rl.networks.modes import eval_mode, modal_layers
from pomdp_rl.networks.muon import Muon
from pomdp_rl.networks.network import Head, Inputs, PlainNetwork, side_input
from pomdp_rl.policies.policy import Decision
from pomdp_rl.spaces.side_inputs import ACTION_MASK
from pomdp_rl.spaces.spec import AgentSpec

MAX_LISTED_ACTIONS = 4096
TAKE_ANY_ACTION = "default.yaml, ppo.yaml, a2c.yaml, a3c.yaml and trpo.yaml take any action."


class Algorithm(Lifecycle):
    """Owns networks, a policy and a loss. It never steps an environment.

    Args:
        gamma: Discount.
        learning_rate: The optimiser's learning rate.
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
        exploration_bonus: Where rewards are sparse, also seek observations that are new.
    """

    lists_actions = True  # its networks have an output for each whole action
    has_critic = False  # acting does not need its values, so they may see a privileged state
    value_scale_follows: Follows = "rewards"  # under ``normalise_values``
    labels_need_values = False  # ``label`` is given ``value`` and ``next_value``
    has_even_minibatches = False  # every rank's minibatch has as many valid steps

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
        exploration_bonus: bool = False,
    ) -> None:
        super().__init__()
        require_fraction(gamma=gamma)
        if not all(0 <= beta < 1 for beta in adam_betas):
            raise UserError(f"adam_betas must be at least 0 and below 1, not {list(adam_betas)}.")
        require_one_of(("adam", "muon"), optimizer=optimizer)
        require_positive(max_grad_norm=max_grad_norm)
        require_at_least(1, hidden_sizes=min(hidden_sizes, default=1))
        self.save_hyperparameters(logger=False)  # a subclass's too
        self.gamma, self.max_grad_norm, self.epsilon = gamma, max_grad_norm, 0.0
        self.state_size = self.attended_steps = 0
        late = late_learning_rate, late_learning_rate_steps
        decay = LearningRateDecay(learning_rate, learning_rate_decay_fraction, *late)
        self.own_callbacks: list[Callback] = [decay]  # callbacks that the algorithm needs
        self._modal_layers: list[torch.nn.Module] = []
        self._remembering: list[Any] = []  # the modules with a share of the hidden state, in order
        self._mean_steps: tuple[Tensor, Tensor] | None = None  # ``valid``, and its mean count

    @abstractmethod
    def build_networks(self) -> None:
        """Create the networks for ``self.spec``, each with ``make_network``."""

    @abstractmethod
    def policy(self, inputs: Inputs, explore: bool) -> Decision:
        """Decide at each step of a trajectory. ``explore`` is set while collecting."""

    @abstractmethod
    def make_stream(self, data: EnvDataModule) -> Stream:
        """Make the stream that supplies the minibatches."""

    @without_observations
    def label(self, trajectory: Trajectory) -> Columns:
        """Further ``(B, T, …)`` keys for the latest steps, worked out once before any update."""
        return {}

    def value(self, inputs: Inputs) -> Tensor:
        """V at each step, in the rewards' units. It is called if ``labels_need_values``."""
        raise NotImplementedError

    def build(self, spec: AgentSpec) -> None:
        """Create all modules, once the spaces are known."""
        actions, settings = spec.actions, self.hparams
        too_many = len(actions.choices) > 1 and actions.combinations > MAX_LISTED_ACTIONS
        if self.lists_actions and (actions.is_continuous or too_many):
            raise UserError(
                f"{type(self).__name__} needs Discrete actions, or discrete parts with at most "
                f"{MAX_LISTED_ACTIONS:,} combinations, not {spec.action_space}. {TAKE_ANY_ACTION}"
            )
        if spec.privileged and not self.has_critic:
            raise UserError(
                f"{type(self).__name__} acts on its values, so they cannot see data.privileged. "
                "Use default.yaml, another policy gradient, or sac.yaml."
            )
        self.spec, self.state_size, self.attended_steps, self._remembering = spec, 0, 0, []
        self.preprocess = Preprocessing(
            spec,
            centre_pixels=settings["centre_pixels"],
            normalise=settings["normalise_observations"],
            normalise_pixels=settings["normalise_pixels"],
        )
        follows = self.value_scale_follows if settings["normalise_values"] else None
        self.value_scale = ValueScale(follows)
        self.build_networks()
        self._modal_layers = modal_layers(self)

    def make_reward_bonus(self) -> RewardBonus | None:
        """What is added to the rewards that the algorithm learns from."""

        def as_floats(frames: Columns) -> Columns:
            frames = {key: x.to(self.device) for key, x in frames.items()}
            return frames | self.preprocess.observations(frames)

        return RewardBonus(self.spec, as_floats) if self.hparams["exploration_bonus"] else None

    def adapted(self, state: Mapping[str, Tensor], arguments: Mapping[str, Any]) -> Columns:
        """Another run's weights in this algorithm's shapes, as far as its ``arguments`` allow."""
        return {**state}

    def start_from(self, state: Mapping[str, Tensor]) -> None:
        """Take another run's weights and running statistics, for a task that may differ."""
        self.load_state_dict(state)
        self.value_scale.forget()

    def make_network(
        self,
        outputs: int | None = None,
        head: Head = DenseHead,
        *,
        bypass: bool = False,
        gives_features: bool = False,
        **sizes: int,
    ) -> Network:
        """The configured encoder, memory and dense layers, with a share of the hidden state.

        Args:
            outputs: The network gives one tensor of this width.
            sizes: Or it gives ``Outputs`` with these widths, as in ``values=1, q=4``.
        """
        encoder, layers, memory = (self.hparams[x] for x in ("encoder", "hidden_sizes", "memory"))
        kind, sizes = (Network, sizes) if outputs is None else (PlainNetwork, {"plain": outputs})
        offsets = self.state_size, sum(x.cache_width for x in self._remembering)
        network = kind(
            self.spec, encoder, layers, sizes, memory, head, *offsets, bypass, gives_features
        )
        if network.memory:
            self.share_hidden_state(network)
            self.attended_steps = network.memory.attended_steps
        elif self.hparams["normalise_observations"] and network.head:
            open_relus(network.head)
        return network

    def share_hidden_state(self, module: Any) -> None:
        """Give a module that remembers the next ``state_size`` numbers of the hidden state."""
        self.state_size += module.state_size
        self._remembering.append(module)

    def next_hidden_state(self, inputs: Inputs) -> Tensor:
        """Step every memory, for a policy whose ``Decision`` has no hidden state."""
        return torch.cat([x.remember(inputs)[1] for x in self._remembering], dim=-1)

    def cache_entry(self, hidden_state: Tensor) -> Tensor:
        """The part of a hidden state that the memories look up again at later steps."""
        ends = [(x.own_state.stop, x.cache_width) for x in self._remembering]
        return torch.cat([hidden_state[..., end - width : end] for end, width in ends], dim=-1)

    def allowed(self, inputs: Inputs) -> Tensor | None:
        """``(B, T, A)`` flags of the allowed actions, or of each part's choices; or None."""
        mask = side_input(inputs, ACTION_MASK)
        if mask is None or not self.lists_actions:
            return mask
        return combinations_allowed(mask, self.spec.actions.choices)

    def mean(self, values: Tensor, batch: Trajectory) -> Tensor:
        """The mean of ``(B, T, …)`` values over a minibatch's valid steps.

        It is weighted so that the ranks' mean is the mean over all of their steps.
        """
        if not self.state_size:
            return values.mean()
        valid = batch["valid"]
        steps = np.flatnonzero(valid.cpu().numpy())
        if len(steps) < valid.numel():
            values = values.flatten(0, 1).index_select(0, to_device(steps, values.device))
        mean = values.mean()
        if self.ranks.count == 1 or self.has_even_minibatches:
            return mean
        if not self._mean_steps or self._mean_steps[0] is not valid:  # one message a minibatch
            self._mean_steps = valid, self.ranks.mean(mean.new_full((), len(steps)))
        return mean * (len(steps) / self._mean_steps[1])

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

    def prepared(self, batch: Trajectory, in_place: bool = False) -> Trajectory:
        """A raw trajectory as networks take it: on their device, as floats, and in their units."""
        batch = moved(batch if in_place else batch.clone(recurse=False), self.device)
        if self.value_scale.follows == "rewards":
            batch.set("reward", self.value_scale(batch["reward"]))
        following = batch.get("next", None)
        floats = self.preprocess(batch)
        if following is not None and floats:
            is_shared = all(following.get(key) is batch.get(key) for key in floats)
            for key, values in (floats if is_shared else self.preprocess(following)).items():
                following.set(key, values)
        for key, values in floats.items():
            batch.set(key, values)
        return batch

    def measure(self, frames: Iterable[Columns], rewards: Tensor) -> None:
        """Update the running statistics on steps that they have not seen yet."""
        self.update_statistics(self.sample_statistics(frames, rewards))

    def sample_statistics(self, frames: Iterable[Columns], rewards: Tensor) -> Columns:
        """What each module with running statistics needs of these steps, by the module's name."""
        samples = {} if self.preprocess.is_settled else self.preprocess.sample(frames)
        samples = {f"preprocess.{name}": x for name, x in samples.items()}
        return samples | ({"value_scale": rewards} if self.value_scale.follows == "rewards" else {})

    @torch.no_grad()
    def update_statistics(self, samples: Mapping[str, Tensor]) -> None:
        """Update each named module on every rank's samples. Values keep their meaning."""
        for name, values in samples.items():
            module: Any = self.get_submodule(name)
            change = module.update(self.ranks.joined(values))
            for holder in self.modules() if module is self.value_scale and change else ():
                if rescale := getattr(holder, "rescale_values", None):
                    rescale(*change)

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
        # Lightning's clipping refuses fused Adam even in bfloat16, which has no loss scale.
        if gradient_clip_val and self.trainer.scaler:
            raise UserError("trainer.gradient_clip_val needs a precision of 32 or bf16-mixed.")
        if gradient_clip_val:
            clip = clip_grad_value_ if gradient_clip_algorithm == "value" else clip_grad_norm_
            clip(weights_of(optimizer), gradient_clip_val)

    def configure_callbacks(self) -> list[Callback]:
        self.refuse_rivals(self.trainer.callbacks)  # type: ignore[attr-defined]
        return self.own_callbacks

    def refuse_rivals(self, callbacks: list[Callback]) -> None:
        """Refuse a user's callback of a class in ``own_callbacks``: Lightning would drop it."""
        classes = tuple(map(type, self.own_callbacks))
        for callback in callbacks:
            if isinstance(callback, classes) and callback not in self.own_callbacks:
                raise UserError(
                    f"{type(self).__name__} adds its own {type(callback).__name__}. Remove it from "
                    "trainer.callbacks, and set it through the model's arguments."
                )
