"""Turn state into what loads with ``weights_only=True``, and back."""

import io
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pomdp_rl.core.errors import UserError
from pomdp_rl.core.files import write_whole


def storable(value: Any) -> Any:
    """A copy, on the CPU."""
    match value:
        case np.ndarray() | np.generic() if not value.dtype.hasobject:
            np.save(file := io.BytesIO(), value)
            content = torch.frombuffer(file.getbuffer(), dtype=torch.uint8)
            return {
                "__kind__": "array" if isinstance(value, np.ndarray) else "number",
                "npy": content,
            }
        case np.random.Generator():
            return {"__kind__": "generator", "state": storable(value.bit_generator.state)}
        case torch.Generator():
            return {"__kind__": "torch generator", "state": value.get_state()}
        case torch.Tensor():
            return value.detach().to("cpu", copy=True)
        case dict():
            return {_key(key): storable(x) for key, x in value.items()}
        case list() | tuple() if type(value) in (list, tuple):
            return type(value)(map(storable, value))
    if value is None or type(value) in (bool, int, float, str):
        return value
    raise UserError(
        f"A checkpoint cannot hold a {type(value).__name__}. Keep checkpoint_attributes to "
        "numbers, text, NumPy arrays and generators, and lists, tuples and dicts of those."
    )


def revived(value: Any) -> Any:
    match value:
        case {"__kind__": "array" | "number" as kind, "npy": content}:
            array = np.load(io.BytesIO(content.numpy()))
            return array if kind == "array" else array[()]
        case {"__kind__": "generator", "state": state}:
            bits = getattr(np.random, state["bit_generator"])()
            bits.state = revived(state)
            return np.random.Generator(bits)
        case {"__kind__": "torch generator", "state": state}:
            return torch.Generator().set_state(state)
        case dict():
            return {key: revived(x) for key, x in value.items()}
        case list() | tuple():
            return type(value)(map(revived, value))
    return value


def plain(settings: dict[str, Any]) -> dict[str, Any]:
    def convert(value: object) -> object:
        if isinstance(value, np.generic | np.ndarray):
            return value.tolist()
        if isinstance(value, Path):
            return str(value)
        raise UserError(
            f"A checkpoint cannot hold the setting {value!r}. Use numbers, text or lists."
        )

    return json.loads(json.dumps(settings, default=convert))


def _key(key: Any) -> Any:
    if isinstance(key, tuple):
        return tuple(map(_key, key))
    return key.item() if isinstance(key, np.generic) else storable(key)


def save(contents: Any, path: Path) -> None:
    # Through memory, since torch's own writer does not say that the disk is full.
    torch.save(contents, file := io.BytesIO())
    write_whole(path, file.getbuffer())
