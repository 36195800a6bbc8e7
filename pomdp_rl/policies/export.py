"""A policy as one pure function of tensors, with all that it remembers in one state."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from pomdp_rl.algorithms.arm.continuous import ContinuousARM
from pomdp_rl.algorithms.base import Algorithm
from pomdp_rl.algorithms.policy_gradient.base import PolicyGradient
from pomdp_rl.core.errors import UserError
from pomdp_rl.functional import regret_matching
from pomdp_rl.networks import Preprocessing
from pomdp_rl.spaces.actor import Decision, Inputs
from pomdp_rl.spaces.minigrid import MISSION_WORDS, MOST_MISSION_WORDS
from pomdp_rl.spaces.parts import LUMA, Categories, Part, Picture, Words


class Standalone(nn.Module):
    """Does in torch what ``Observations`` and the actor do in NumPy. It takes the algorithm over.

    A state is 1 once an episode has begun, then the earlier frames and actions as the networks
    take them, then the memory.
    """

    def __init__(self, algorithm: Algorithm) -> None:
        super().__init__()
        if not isinstance(preprocess := getattr(algorithm, "preprocess", None), Preprocessing):
            raise UserError(f"{type(algorithm).__name__} needs its Preprocessing as `preprocess`.")
        algorithm.preprocess = nn.Identity()
        self.algorithm, self.preprocess, self.spec = algorithm, preprocess, algorithm.spec
        spec, observations = self.spec, self.spec.observations
        self._parts: list[Part] = [*observations.vectors, *observations.pictures]
        self._sizes = [
            1,
            (spec.frame_stack - 1) * sum(math.prod(part.shape) for part in self._parts),
            max(spec.action_history - 1, 0) * spec.actions.width,
            algorithm.state_size,
        ]

    def example_inputs(self, count: int) -> dict[str, Tensor]:
        """In the order in which ``forward`` takes them."""
        inputs = {_input_name(x): _zeros(x.space, count) for x in self._parts}
        inputs["state"] = torch.zeros(count, sum(self._sizes))
        actions = self.spec.action_space
        if self.spec.action_history:
            inputs["previous_action"] = _zeros(actions, count)
        if isinstance(self.algorithm, ContinuousARM):
            inputs["candidates"] = _zeros(actions, count, self.algorithm.candidates)
        return inputs

    def forward(self, *inputs: Tensor) -> dict[str, Tensor]:
        values, (state, *further) = inputs[: len(self._parts)], inputs[len(self._parts) :]
        began, earlier_frames, earlier_actions, memory = state.split(self._sizes, dim=1)
        converted = [_converted(*pair) for pair in zip(self._parts, values, strict=True)]
        newest = padding = self._floats(converted)
        if self.spec.frame_padding == "zeros":
            padding = self._floats([torch.zeros_like(x) for x in converted])
        frames, kept = newest, []
        if self._sizes[1]:
            padding = padding.repeat(1, self.spec.frame_stack - 1)
            frames = torch.cat([torch.where(began > 0, earlier_frames, padding), newest], dim=1)
            kept.append(frames[:, newest.shape[1] :])
        actions = earlier_actions
        if self.spec.action_history:
            actions = torch.where(began > 0, self._action(further[0]), 0)
            actions = torch.cat([earlier_actions, actions], dim=1) if self._sizes[2] else actions
            kept.append(actions[:, self.spec.actions.width :])

        shape = self.spec.frame_shape if self.spec.is_image else newest.shape[1:]
        frames = frames.unflatten(1, (self.spec.frame_stack, *shape))
        decision = self.algorithm.policy(Inputs(frames, actions), memory)
        next_state = [x for x in (torch.ones_like(began), *kept, decision.state) if x.shape[1]]
        return {**self._figures(decision, further), "next_state": torch.cat(next_state, dim=1)}

    def _floats(self, converted: Sequence[Tensor]) -> Tensor:
        count = len(self.spec.observations.vectors)
        vector = torch.cat([*converted[:count]], dim=1) if count else None
        return self.preprocess.floats(vector, converted[count:]).flatten(1)

    def _action(self, action: Tensor) -> Tensor:
        actions = self.spec.actions
        if actions.is_continuous:
            return self._in_agents_units(action).flatten(1)
        return _one_hot(action, actions.choices, getattr(self.spec.action_space, "start", 0))

    def _in_agents_units(self, action: Tensor) -> Tensor:
        middle, reach = map(_floats_of, (self.spec.actions.middle, self.spec.actions.reach))
        return (action.float() - middle) / torch.where(reach > 0, reach, 1)

    def _figures(self, decision: Decision, further: Sequence[Tensor]) -> dict[str, Tensor]:
        algorithm, actions = self.algorithm, self.spec.actions
        if isinstance(algorithm, ContinuousARM):
            candidates = self._in_agents_units(further[-1])
            regret = algorithm.advantages(
                decision[0], candidates.reshape(*candidates.shape[:2], -1)
            )
            return {"regret": regret, "probability": regret_matching(regret * algorithm.fitted)}
        if not isinstance(algorithm, PolicyGradient):
            return decision.shown
        if not actions.is_continuous:
            return {"logits": decision[0], **decision.shown}
        middle, reach = map(_floats_of, (actions.middle, actions.reach))
        mean, deviation = (x.reshape(-1, *reach.shape) for x in decision.shown.values())
        return {"mean": middle + reach * mean, "deviation": reach * deviation}


def _input_name(part: Part) -> str:
    return ".".join(["observation", *map(str, part.path)])


def _zeros(space: spaces.Space, *counts: int) -> Tensor:
    if space.dtype.kind == "U":  # type: ignore[union-attr]
        return torch.zeros(*counts, MOST_MISSION_WORDS, dtype=torch.int64)
    return torch.from_numpy(np.zeros((*counts, *(space.shape or ())), space.dtype))


def _floats_of(array: np.ndarray) -> Tensor:
    return torch.tensor(array, dtype=torch.float32)


def _converted(part: Part, values: Tensor) -> Tensor:
    if isinstance(part, Picture):
        return _picture(part, values)
    if isinstance(part, Words):
        return _one_hot(values, [len(MISSION_WORDS)] * MOST_MISSION_WORDS, 0)
    if isinstance(part, Categories):
        return _one_hot(values, part.counts.tolist(), part.space.start)
    return values.float().reshape(-1, *part.shape)


def _one_hot(values: Tensor, counts: Sequence[int], start: np.ndarray | int) -> Tensor:
    starts = np.broadcast_to(np.ravel(start), len(counts)).tolist()
    owners = torch.tensor([part for part, count in enumerate(counts) for _ in range(count)])
    choices = [x + n for x, count in zip(starts, counts, strict=True) for n in range(count)]
    chosen = values.long().reshape(-1, len(counts)).index_select(1, owners)
    return (chosen == torch.tensor(choices)).float()


def _picture(part: Picture, values: Tensor) -> Tensor:
    if part.channels_first:
        values = values.permute(0, 2, 3, 1)
    values = values.float()
    if part.rounded and part.space.dtype != np.uint8:
        low, high = map(_floats_of, part.bounds)
        values = (
            ((values - low) * 255 / torch.where(high > low, high - low, 1)).round().clamp(0, 255)
        )
    if part.greyscale and values.shape[3:] == (3,):
        # Of bytes, every sum is a whole number below 2²⁴, so floats are exact.
        luma = (values * torch.tensor(LUMA, dtype=torch.float32)).sum(-1)
        values = ((luma + 2**15) / 2**16).floor() if part.dtype == np.uint8 else luma / 2**16
    return values.reshape(-1, *part.shape)
