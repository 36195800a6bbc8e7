"""The one policy that collecting, evaluation, ``play``, ``load_policy`` and export all run."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from pomdp_rl.core.devices import to_device
from pomdp_rl.functional import combinations_allowed
from pomdp_rl.networks.modes import modal_layers
from pomdp_rl.networks.network import Inputs
from pomdp_rl.networks.preprocessing import Preprocessing
from pomdp_rl.policies.cache import SlidingCache, shifted
from pomdp_rl.policies.distributions import Choice, Distribution
from pomdp_rl.spaces.observations import Frames
from pomdp_rl.spaces.side_inputs import ACTION_MASK
from pomdp_rl.spaces.spec import AgentSpec

History = dict[str, Tensor]  # each environment's earlier frames, actions, reward and hidden state
FEATURES = "features"  # the one recorded key that is wide, and so is stored as frames are


class Decision(NamedTuple):
    """What an algorithm makes of each step of a trajectory."""

    distribution: Distribution
    shown: Mapping[str, Tensor] = {}  # (B, T, A) values, for videos and exported files
    recorded: Mapping[str, Tensor] = {}  # keys that the replay stores beside the action
    hidden_state: Tensor | None = None  # after the step; if None, the memories are run again


class Agent(Protocol):
    """An algorithm, as the layers that play episodes see it."""

    spec: AgentSpec
    preprocess: Preprocessing
    state_size: int
    attended_steps: int
    epsilon: float
    deterministic: bool
    lists_actions: bool  # it has an output for each whole action, not for each part of one

    @property
    def device(self) -> torch.device: ...

    def policy(self, inputs: Inputs, explore: bool) -> Decision: ...

    def next_hidden_state(self, inputs: Inputs) -> Tensor: ...

    def cache_entry(self, hidden_state: Tensor) -> Tensor: ...

    def in_eval_mode(self) -> AbstractContextManager[None]: ...

    def attention(self) -> Tensor | None: ...


class PolicyModule(nn.Module):
    """History → networks → distribution, as a function that shares the agent's weights.

    Args:
        extend_cache: Adds an entry to the cache of a memory that attends.
    """

    def __init__(self, agent: Agent, extend_cache: Callable[..., Tensor] = shifted) -> None:
        super().__init__()
        self.agent, self.spec, self._extend_cache = agent, agent.spec, extend_cache

    def empty_history(self, count: int) -> History:
        """The history of environments in which nothing has happened yet."""
        spec, arrays = self.spec, dict[str, np.ndarray]()
        for key, (shape, dtype) in spec.observations.layout.items():
            arrays[key] = np.zeros((count, spec.frame_stack - 1, *shape), dtype)
        shape = count, spec.action_history, *spec.actions.shape
        arrays["previous_actions"] = np.full(shape, spec.actions.padding)
        arrays["previous_reward"] = np.zeros((count, int(spec.previous_reward)), np.float32)
        arrays["hidden_state"] = np.zeros((count, self.agent.state_size), np.float32)
        if steps := self.agent.attended_steps:
            width = self.agent.cache_entry(torch.zeros(self.agent.state_size)).shape[-1]
            arrays["cache"] = np.zeros((count, steps, width), np.float32)
            arrays["age"] = np.zeros((count, 1), np.float32)
        return {key: torch.from_numpy(x) for key, x in arrays.items() if x.size}

    def restarted(self, history: History, frames: Inputs, is_first: Tensor) -> History:
        """Forget the past of the environments whose episode starts with these frames."""
        fillers: dict[str, Any] = {"previous_actions": self.spec.actions.padding.item()}
        if self.spec.frame_padding == "repeat":
            fillers |= {key: x[:, None] for key, x in frames.items()}
        return history | {
            key: torch.where(is_first.view(-1, *[1] * (x.ndim - 1)), fillers.get(key, 0), x)
            for key, x in history.items()
            if key != "cache"  # a memory never reads the entries of earlier episodes
        }

    def after_action(self, history: History, action: Tensor) -> History:
        """Add the action that was taken."""
        if (past := history.get("previous_actions")) is None:
            return history
        newest = to_device(action, past.device)[:, None]
        return history | {"previous_actions": torch.cat([past[:, 1:], newest], dim=1)}

    def after_reward(self, history: History, reward: Tensor) -> History:
        """Add the reward that the action earned."""
        return history | {"previous_reward": reward[:, None].to(history["previous_reward"])}

    def forward(
        self, frames: Inputs, history: History, explore: bool = False
    ) -> tuple[Decision, History]:
        """Decide on one step, as a trajectory of T = 1, and give the history after its frames."""
        history = {**history}
        if "cache" in history:
            entry, ages = self.agent.cache_entry(history["hidden_state"]), history["age"]
            history |= {"cache": self._extend_cache(history["cache"], entry, ages), "age": ages + 1}
        inputs = {key: x[:, None] for key, x in history.items()}
        for key, frame in frames.items():
            stack = frame[:, None]
            if key in history:
                stack = torch.cat([history[key], stack], dim=1)
                history[key] = stack[:, 1:]
            inputs[key] = stack[:, None]
        inputs |= self.agent.preprocess(inputs)
        decision = self.agent.policy(inputs, explore)
        if "hidden_state" in history:
            given = decision.hidden_state
            state = self.agent.next_hidden_state(inputs) if given is None else given
            history["hidden_state"] = state.to(history["hidden_state"].dtype)
        # Here, so that epsilon obeys the mask too, and so does an algorithm that knows of none.
        if ACTION_MASK in inputs and isinstance(decision.distribution, Choice):
            allowed = combinations_allowed(inputs[ACTION_MASK], self.spec.actions.choices)
            decision = decision._replace(distribution=decision.distribution.among(allowed))
        return decision, history


class Actor:
    """Runs the policy in a batch of environments, and keeps their history.

    It has its own random stream, so evaluating never changes what training does.

    Args:
        explore: Act as in training, with the agent's ``epsilon``.
    """

    _history: History
    _generator: torch.Generator

    def __init__(self, agent: Agent, num_envs: int, seed: int, explore: bool = False) -> None:
        self._agent, self._explore = agent, explore
        self._policy = PolicyModule(agent, SlidingCache(agent.attended_steps))
        # Inference mode is faster, but a user's module may keep a tensor that training then needs.
        self._without_gradients = (
            torch.no_grad if modal_layers(self._policy) else torch.inference_mode
        )
        history, generator = self._policy.empty_history(num_envs), torch.Generator()
        self.load_state_dict({"history": history, "generator": generator.manual_seed(seed)})

    def __call__(self, observation: Frames, is_first: np.ndarray) -> dict[str, Tensor]:
        """Give ``action``, and what a replay may store beside it."""
        with self._without_gradients():
            return self._act(observation, is_first)

    def _act(self, observation: Frames, is_first: np.ndarray) -> dict[str, Tensor]:
        agent, policy, history = self._agent, self._policy, self._history
        frames = {key: to_device(x, agent.device) for key, x in observation.items()}
        if history and is_first.any():
            history = policy.restarted(history, frames, to_device(is_first, agent.device))
        with agent.in_eval_mode():
            self._decision, following = policy(frames, history, self._explore)
        distribution, recorded = self._decision.distribution, self._decision.recorded
        drawn = self._choose(distribution)
        step = {key: x[:, 0] for key, x in {**recorded, **drawn}.items()}
        step |= {key: x.cpu() for key, x in step.items() if key != FEATURES}
        self.hidden_state = history.get("hidden_state")  # as it was before this step
        self._history = policy.after_action(following, step["action"])
        return step

    def _choose(self, distribution: Distribution) -> dict[str, Tensor]:
        if self._agent.deterministic and not self._explore:
            return {"action": distribution.likeliest(self._generator)}
        return distribution.sample(self._generator, self._agent.epsilon * self._explore)

    def receive(self, reward: np.ndarray) -> None:
        """Take the rewards that the latest actions earned."""
        if self._agent.spec.previous_reward:
            self._history = self._policy.after_reward(self._history, torch.tensor(reward))

    @property
    def shown(self) -> dict[str, Tensor]:
        """The ``(B, A)`` values behind the latest decision."""
        distribution, shown = self._decision.distribution, self._decision.shown
        return {key: x[:, 0] for key, x in {**shown, **distribution.figures()}.items()}

    def state_dict(self) -> dict[str, Any]:
        """The actor's history and random stream."""
        history = {**self._history}
        if "cache" in history:  # a view would save its whole buffer
            history["cache"] = history["cache"][:, -max(1, int(history["age"].max())) :].clone()
        return {"history": history, "generator": self._generator}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from a ``state_dict``."""
        self._history = {key: x.to(self._agent.device) for key, x in state["history"].items()}
        self._generator = state["generator"]
