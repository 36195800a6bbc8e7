"""From stored inputs to the floats that networks take."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from pomdp_rl.networks.image_scale import ImageScale
from pomdp_rl.networks.normaliser import Normaliser
from pomdp_rl.spaces.actor import NO_ACTION, Inputs, Window
from pomdp_rl.spaces.spec import AgentSpec


class Preprocessing(nn.Module):
    """Makes floats of the inputs, once for all of an algorithm's networks.

    Pixels go to [0, 1], or to [−2, 2] if ``centre_pixels``. Each part of a past discrete action
    becomes one-hot. A packed frame becomes its vector, then its pixels.

    Args:
        normalise: Standardise plain numbers, even if the environment does not ask for it.
    """

    def __init__(
        self, spec: AgentSpec, centre_pixels: bool = False, normalise: bool = False
    ) -> None:
        super().__init__()
        self._spec, observations = spec, spec.observations
        sees_zeros = spec.frame_padding == "zeros" and spec.frame_stack > 1
        self.images = nn.ModuleList(
            ImageScale(picture, centre_pixels, spec.measures_inputs, sees_zeros)
            for picture in observations.pictures
        )
        size = observations.number_size * (normalise or spec.normalises)
        self.numbers = Normaliser(size) if size else None

    def forward(self, inputs: Inputs | Window) -> Inputs | Window:
        if isinstance(inputs, Window):
            return inputs._replace(inputs=self(inputs.inputs))
        return Inputs(self.floats(*self._parts(inputs.frames)), self._actions(inputs.actions))

    def floats(self, vector: Tensor | None, pictures: Sequence[Tensor]) -> Tensor:
        """A frame as networks take it, from its parts."""
        if vector is not None and self.numbers:
            size = self._spec.observations.number_size
            scaled = self.numbers(vector[..., :size])
            is_all = size == vector.shape[-1]
            vector = scaled if is_all else torch.cat([scaled, vector[..., size:]], dim=-1)
        if vector is not None and not pictures:
            return vector
        images = [scale(picture) for scale, picture in zip(self.images, pictures, strict=True)]
        if self._spec.is_image:
            return images[0]
        shapes = (picture.shape for picture in self._spec.observations.pictures)
        rows = [image.flatten(-len(shape)) for image, shape in zip(images, shapes, strict=True)]
        return torch.cat(rows if vector is None else [vector, *rows], dim=-1)

    def sample(self, chunks: Iterable[Tensor]) -> dict[str, Tensor]:
        """What each scale must ``update`` on, by its name, to take in these stored frames."""
        unsettled = [(n, x) for n, x in enumerate(self.images) if not x.is_settled]
        samples = defaultdict(list)
        for frames in chunks if unsettled or self.numbers else ():
            vector, pictures = self._parts(frames)
            if vector is not None and self.numbers:
                samples["numbers"].append(vector[:, : self._spec.observations.number_size])
            for number, scale in unsettled:
                samples[f"images.{number}"].append(scale.summary(pictures[number]))  # type: ignore[operator]
        return {name: torch.cat(values) for name, values in samples.items()}

    def _parts(self, frames: Tensor) -> tuple[Tensor | None, list[Tensor]]:
        observations = self._spec.observations
        if not observations.is_packed:
            return (None, [frames]) if observations.is_image else (frames, [])
        vector, *rows = frames.split(observations.byte_sizes, dim=-1)
        pictures = [
            (row if x.dtype == np.uint8 else _as_floats(row)).unflatten(-1, x.shape)
            for row, x in zip(rows, observations.pictures, strict=True)
        ]
        return _as_floats(vector) if observations.vector_size else None, pictures

    def _actions(self, past: Tensor) -> Tensor:
        actions = self._spec.actions
        if actions.is_continuous:
            return past.flatten(1)
        if not self._spec.action_history:
            return past
        past = past.unsqueeze(-1)
        one_hots = [
            past // stride % count == torch.arange(count, device=past.device)
            for stride, count in zip(actions.strides, actions.choices, strict=True)
        ]
        return (torch.cat(one_hots, dim=-1) & (past != NO_ACTION)).flatten(1).float()


def _as_floats(rows: Tensor) -> Tensor:
    """Through a copy, since a row of bytes may start at any address."""
    aligned = rows.clone(memory_format=torch.contiguous_format).flatten()
    return aligned.view(torch.float32).view(*rows.shape[:-1], rows.shape[-1] // 4)
