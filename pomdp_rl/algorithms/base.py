"""What every algorithm shares: its place in the pipeline, its log and its checkpoint."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager
from statistics import fmean
from typing import Any

import torch
from lightning import Callback, LightningModule
from lightning.pytorch.strategies import DDPStrategy
from torch import Tensor
from torch.nn.utils import clip_grad_norm_, clip_grad_value_
from torch.utils.data import IterableDataset

from pomdp_rl.checkpoints import format as checkpoint
from pomdp_rl.core.errors import UserError
from pomdp_rl.core.global_random import global_random_state, set_global_random_state
from pomdp_rl.core.metrics import RoundMetrics
from pomdp_rl.core.ranks import Ranks
from pomdp_rl.data.datamodule import EnvDataModule, datamodule_of
from pomdp_rl.data.replay import Replay
from pomdp_rl.data.transitions import PASS_BATCH
from pomdp_rl.evaluation.scores import metrics_of, score
from pomdp_rl.networks.flat_weights import weights_of
from pomdp_rl.networks.memories.recurrent import MemoryLayer
from pomdp_rl.networks.modes import eval_mode, modal_layers
from pomdp_rl.networks.preprocessing import Preprocessing
from pomdp_rl.policies.actor import SamplingActor
from pomdp_rl.spaces.actor import Actor, Decision, Inputs
from pomdp_rl.spaces.spec import AgentSpec

MAX_LISTED_ACTIONS = 4096
CHECK_EVERY_UPDATES = 100  # that the losses are finite; looking makes the host wait for a GPU


class Algorithm(LightningModule, ABC):
    """Owns networks, a policy and a loss. It never steps an environment."""

    spec: AgentSpec
    state_size = 0
    lists_actions = True  # its networks have an output for each whole action

    def __init__(self) -> None:
        super().__init__()
        self.metrics = RoundMetrics()
        self.epsilon = 0.0
        self.samples: dict[str, Tensor] = {}  # of the latest rollout, by the scale that they feed
        self.ranks = Ranks()
        self.rows = 0  # of metrics, since it was made
        # By their place among its arguments: what a checkpoint holds in place of these values.
        self.references: dict[tuple[Any, ...], str] = {}
        self._modal_layers: list[torch.nn.Module] = []
        self._has_new_arguments = False  # since the checkpoint that it resumes
        self._added_callbacks: list[Callback] = []

    def __setattr__(self, name: str, value: Any) -> None:
        # Lightning sets this forty times an update, and Module's checks make that costly.
        if name == "_current_fx_name":
            self.__dict__[name] = value
        else:
            super().__setattr__(name, value)

    @abstractmethod
    def build_networks(self) -> None:
        """Create the networks for ``self.spec``."""

    @abstractmethod
    def policy(self, inputs: Inputs, state: Tensor) -> Decision:
        """Decide in each environment, given its memory's ``(B, state_size)`` state."""

    @abstractmethod
    def make_stream(self, data: EnvDataModule) -> IterableDataset:
        """The next round's minibatches."""

    def required_callbacks(self) -> list[Callback]:
        """The callbacks that the algorithm cannot be right without."""
        return []

    def build(self, spec: AgentSpec) -> None:
        actions = spec.actions
        too_many = len(actions.choices) > 1 and actions.combinations > MAX_LISTED_ACTIONS
        if self.lists_actions and (actions.is_continuous or too_many):
            raise UserError(
                f"{type(self).__name__} needs Discrete actions, or MultiDiscrete ones with at most "
                f"{MAX_LISTED_ACTIONS:,} combinations, not {spec.action_space}. Use ppo.yaml."
            )
        self.spec = spec
        self.build_networks()
        self._modal_layers = modal_layers(self)
        self._preprocessing = {
            name: module
            for name, module in self.named_modules()
            if isinstance(module, Preprocessing)
        }

    def in_eval_mode(self) -> AbstractContextManager[None]:
        """For every pass but the one that is learned from: no dropout, and no batch statistics."""
        return eval_mode(self._modal_layers)

    def measure(self, replay: Replay) -> None:
        """Fit the scales of the inputs to the steps that are about to be learned from."""
        self.rescale(self.sample_inputs(replay))

    def sample_inputs(self, replay: Replay) -> dict[str, Tensor]:
        """Of the replay's new steps, what each scale needs, by its name."""
        new, samples = replay.take_unmeasured(), dict[str, Tensor]()
        for owner, preprocessing in self._preprocessing.items():
            chunks = (
                replay.read("observation", torch.arange(start, min(start + PASS_BATCH, new.stop)))
                for start in new[::PASS_BATCH]
            )
            samples |= {f"{owner}.{name}": x for name, x in preprocessing.sample(chunks).items()}
        return samples

    def rescale(self, samples: Mapping[str, Tensor]) -> None:
        """Update each named scale on every rank's samples."""
        for name, values in samples.items():
            self.get_submodule(name).update(self.ranks.joined(values))  # type: ignore[operator]

    def make_actor(self, num_envs: int, seed: int, *, explore: bool = False) -> Actor:
        return SamplingActor(self, num_envs, seed, explore)

    def acting_memory(self) -> MemoryLayer | None:
        return next((x for x in self.modules() if isinstance(x, MemoryLayer)), None)

    def attention(self) -> Tensor | None:
        """What the memory attended to at the latest decision, if it attends."""
        memory = self.acting_memory()
        return None if memory is None else memory.attention

    def setup(self, stage: str) -> None:
        data = datamodule_of(self.trainer)
        spec, self.ranks = data.spec, data.ranks
        if not hasattr(self, "spec"):
            self.build(spec)
        self.spec.require_spaces(spec.observation_space, spec.action_space, "the environment")
        if isinstance(strategy := self.trainer.strategy, DDPStrategy):
            strategy._ddp_kwargs.setdefault("gradient_as_bucket_view", True)  # saves a copy
            # Ours are the same on every rank. Sending them would make each update wait.
            has_statistics = any(hasattr(x, "running_mean") for x in self.modules())
            strategy._ddp_kwargs.setdefault("forward_sync_buffers", has_statistics)

    def on_fit_start(self) -> None:
        if self._has_new_arguments:
            for optimizer in self.trainer.optimizers:
                optimizer.register_load_state_dict_pre_hook(_keep_configured_settings)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        # Adam treats each weight alone, so one optimiser equals one for each network.
        weights = [weight for weight in self.parameters() if weight.requires_grad]
        settings = self.hparams
        return torch.optim.Adam(
            weights, settings["learning_rate"], settings["adam_betas"], fused=True
        )

    def optimizer_zero_grad(self, epoch: int, batch_idx: int, optimizer: Any) -> None:
        for group in optimizer.param_groups:  # as zero_grad does, without its profiling wrappers
            for weight in group["params"]:
                weight.grad = None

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
            is_by_value = gradient_clip_algorithm == "value"
            clip = clip_grad_value_ if is_by_value else clip_grad_norm_
            clip(weights_of(optimizer), gradient_clip_val)

    def configure_callbacks(self) -> list[Callback]:
        self.refuse_rivals(self.trainer.callbacks)  # type: ignore[attr-defined]
        self._added_callbacks = self.required_callbacks()
        return self._added_callbacks

    def refuse_rivals(self, callbacks: list[Callback]) -> None:
        """Lightning would drop a user's callback of a required class without a word."""
        classes = tuple(map(type, self.required_callbacks()))
        for callback in callbacks:
            if isinstance(callback, classes) and callback not in self._added_callbacks:
                raise UserError(
                    f"{type(self).__name__} adds its own {type(callback).__name__}. Remove it from "
                    "trainer.callbacks, and set it through the model's arguments."
                )

    def on_train_batch_end(self, *_: Any) -> None:
        data = datamodule_of(self.trainer)
        data.clock.updates += 1
        if data.clock.updates % CHECK_EVERY_UPDATES == 0:
            self._require_finite_losses()
        data.pauses.pause()

    def pause(self) -> None:
        """In long work that is yet to change anything: a run may be saved or stopped here."""
        if self._trainer:
            datamodule_of(self.trainer).pauses.pause()

    def weighed(self, loss: Tensor, samples: int) -> Tensor:
        """For a mean over as many samples as this rank happened to draw."""
        return loss if self.ranks.count == 1 else loss * self.ranks.weight(samples)

    def snapshot(self, weights: bool = True) -> dict[str, Any]:
        """All that preparing a round's minibatches may read or change."""
        state = self.state_dict() if weights else {}
        return {
            "weights": {name: tensor.clone() for name, tensor in state.items()},
            "epsilon": self.epsilon,
            "samples": {**self.samples},
            "metrics": self.metrics.state_dict(),
            "random": global_random_state(),
        }

    def restore_snapshot(self, snapshot: dict[str, Any]) -> None:
        if snapshot["weights"]:
            self.load_state_dict(snapshot["weights"])
        self.epsilon, self.samples = snapshot["epsilon"], {**snapshot["samples"]}
        self.metrics.load_state_dict(snapshot["metrics"])
        set_global_random_state(snapshot["random"])

    def require_finite(self) -> None:
        self._require_finite_losses()
        if not all(parameter.isfinite().all() for parameter in self.parameters()):
            raise UserError("The network's weights are not finite. Lower model.learning_rate.")

    def on_train_epoch_end(self) -> None:
        """Write the round's one row of metrics. Callbacks have added theirs by now."""
        data = datamodule_of(self.trainer)
        if episodes := data.round_episodes:
            figures = {**score(episodes), "episode_steps": fmean(x.steps for x in episodes)}
            self.metrics.record(metrics_of(figures, "train"))
        self._write_metrics()
        if data.clock.finished:
            self.trainer.should_stop = True
        data.end_round()

    def on_train_end(self) -> None:
        self._write_metrics()
        self.pause()

    def on_save_checkpoint(self, contents: dict[str, Any]) -> None:
        self.require_finite()
        checkpoint.describe(contents, self, datamodule_of(self.trainer))

    def on_load_checkpoint(self, contents: dict[str, Any]) -> None:
        if self._trainer:
            data = datamodule_of(self.trainer)
            checkpoint.require_intact(self.trainer.ckpt_path or "")
            checkpoint.inherit(contents, data)
            checkpoint.start_at_a_round(contents, data)
            if self.spec.measures_inputs != data.spec.measures_inputs:
                self.build(data.spec)
        checkpoint.require_resumable(contents, self)
        self._has_new_arguments = bool(checkpoint.changed_arguments(contents, self))

    def log_row(self, row: Mapping[str, float]) -> None:
        """Write metrics at once, beside the clock. ``metrics`` gathers those of a whole round."""
        clock = datamodule_of(self.trainer).clock
        counts = {
            "env_steps": clock.env_steps,
            "episodes": clock.episodes,
            "updates": clock.updates,
        }
        self.rows += 1
        for logger in self.loggers if self.ranks.is_first else ():
            logger.log_metrics({**counts, **row}, step=clock.env_steps)

    def _write_metrics(self) -> None:
        self._require_finite_losses()
        rows = self.ranks.each(self.metrics.take())
        if names := dict.fromkeys(name for row in rows for name in row):
            self.log_row({name: fmean(row[name] for row in rows if name in row) for name in names})

    def _require_finite_losses(self) -> None:
        if name := self.metrics.diverged_loss():
            raise UserError(
                f"{name} is not finite. Lower model.learning_rate or data.reward_scale."
            )


def _keep_configured_settings(optimizer: torch.optim.Optimizer, saved: dict[str, Any]) -> None:
    """Of a saved optimiser, take the moments alone: its betas and the like are out of date."""
    pairs = zip(saved["param_groups"], optimizer.param_groups, strict=False)
    saved["param_groups"] = [old | new | {"params": old["params"]} for old, new in pairs]
