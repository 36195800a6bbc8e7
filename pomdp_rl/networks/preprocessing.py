"""From stored inputs to the floats that networks take."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import torch
from torch import Tensor, nn

from pomdp_rl.networks.image_scale import ImageScale
from pomdp_rl.networks.normaliser import Normaliser
from pomdp_rl.spaces.actions import NO_ACTION, Actions
from pomdp_rl.spaces.observations import VECTOR, Observations
from pomdp_rl.spaces.side_inputs import ACTION_MASK, PRIVILEGED, Privileged
from pomdp_rl.spaces.spec import AgentSpec

REWARD_FEATURES = 2


class Preprocessing(nn.Module):
    """Makes floats of a trajectory's inputs, once for all of an algorithm's networks.

    Pixels go to [0, 1], or to [−2, 2] if ``centre_pixels``. Each part of a past discrete action
    becomes one-hot. The previous reward becomes its sign and its standard score. A mask and a
    privileged state lose their stack, and the state's numbers are always standardised. A missing
    reading is 0 after scaling, and no statistic counts it.

    Args:
        normalise: Standardise plain numbers, even if the environment does not ask for it.
        normalise_pixels: Standardise pixels about their running mean image.
    """

    def __init__(
        self,
        spec: AgentSpec,
        centre_pixels: bool = False,
        normalise: bool = False,
        normalise_pixels: bool = False,
    ) -> None:
        super().__init__()
        self._spec, observations = spec, spec.observations
        sees_zeros = spec.frame_padding == "zeros" and spec.frame_stack > 1
        self.images = nn.ModuleList(
            ImageScale(picture, centre_pixels, sees_zeros, normalise_pixels)
            for picture in observations.pictures
        )
        self._images = dict(zip(observations.images, self.images, strict=True))
        self.numbers = _normaliser_for(observations) if normalise or spec.normalises else None
        self.rewards = Normaliser() if spec.previous_reward else None
        state = spec.side_inputs.get(PRIVILEGED)
        self._state = state.observations if isinstance(state, Privileged) else None
        self.privileged = _normaliser_for(self._state) if self._state else None

    def forward(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """The converted tensors, for the keys that need converting."""
        floats = self.observations(inputs)
        if self._state and PRIVILEGED in inputs:
            newest = inputs[PRIVILEGED][:, :, -1]
            floats[PRIVILEGED] = _numbers_scaled(newest, self._state, self.privileged)
        if self._spec.masked is not None and ACTION_MASK in inputs:
            floats[ACTION_MASK] = inputs[ACTION_MASK][:, :, -1].bool()
        if self._spec.action_history:
            past = action_features(self._spec.actions, inputs["previous_actions"])
            floats["previous_actions"] = past.flatten(2)
        if self.rewards:
            reward = inputs["previous_reward"]
            floats["previous_reward"] = torch.cat([reward.sign(), self.rewards(reward)], dim=-1)
        return floats

    def observations(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """As ``forward``, for the images and the vector alone."""
        floats = {key: scale(inputs[key]) for key, scale in self._images.items()}
        if self.numbers:
            floats[VECTOR] = _numbers_scaled(inputs[VECTOR], self._spec.observations, self.numbers)
        return floats

    @property
    def is_settled(self) -> bool:
        """Whether no scale has anything left to measure."""
        has_running_scale = self.numbers or self.rewards or self.privileged
        return not has_running_scale and all(scale.is_settled for scale in self._images.values())

    @property
    def has_measured(self) -> bool:
        """Whether any scale has been updated yet."""
        scales = self.numbers, self.rewards, self.privileged, *self._images.values()
        return any(scale.get_buffer("count").any() for scale in scales if scale)

    def sample(self, chunks: Iterable[Mapping[str, Tensor]]) -> dict[str, Tensor]:
        """The samples that each scale's ``update`` needs of these steps, by the scale's name."""
        samples = defaultdict(list)
        for frames in chunks:
            if self.numbers:
                samples["numbers"].append(_numbers_of(frames[VECTOR], self._spec.observations))
            if self.rewards:
                samples["rewards"].append(frames["own_reward"])
            if self._state and self.privileged:
                samples["privileged"].append(_numbers_of(frames[PRIVILEGED], self._state))
            for number, (key, scale) in enumerate(self._images.items()):
                if not scale.is_settled:
                    samples[f"images.{number}"].append(scale.summary(frames[key]))  # type: ignore[operator]
        return {name: torch.cat(values) for name, values in samples.items()}


def _normaliser_for(observations: Observations) -> Normaliser | None:
    size = observations.number_size
    return Normaliser(size, has_gaps=bool(observations.optional_size)) if size else None


def _numbers_scaled(vector: Tensor, observations: Observations, scale: Normaliser | None) -> Tensor:
    """Plain numbers lead a vector, and categories follow."""
    if scale is None:
        return vector
    numbers = scale(vector[..., : (size := observations.number_size)])
    if observations.optional_size:
        numbers = numbers.masked_fill(is_absent(vector, observations, size), 0)
    return torch.cat([numbers, vector[..., size:]], dim=-1) if size < vector.shape[-1] else numbers


def _numbers_of(vector: Tensor, observations: Observations) -> Tensor:
    """A vector's plain numbers, with NaN for those that are missing."""
    numbers = vector[..., : (size := observations.number_size)]
    if not observations.optional_size:
        return numbers
    return numbers.masked_fill(is_absent(vector, observations, size), torch.nan)


def is_absent(vector: Tensor, observations: Observations, size: int) -> Tensor:
    """For each of a vector's first ``size`` entries, whether it is a missing reading."""
    optional = observations.optional_size
    flags = vector[..., observations.vector_size - optional : observations.vector_size]
    return nn.functional.pad(flags, (0, size - optional)) > 0


def action_features(actions: Actions, action: Tensor) -> Tensor:
    """Each discrete part one-hot, and then any continuous numbers."""
    if actions.is_continuous:
        return action
    action = action.unsqueeze(-1)
    if len(actions.choices) == 1:
        return (action == torch.arange(actions.width, device=action.device)).float()
    one_hots = [
        action // stride % count == torch.arange(count, device=action.device)
        for stride, count in zip(actions.strides, actions.choices, strict=True)
    ]
    return (torch.cat(one_hots, dim=-1) & (action != NO_ACTION)).float()
