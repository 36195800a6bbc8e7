"""Gymnasium spaces as plain types, which a checkpoint can hold."""

from typing import Any

import torch
from gymnasium import spaces

from pomdp_rl.spaces.minigrid import Sentence


def stored_space(space: spaces.Space) -> dict[str, Any]:
    match space:
        case spaces.Box():
            return {"type": "Box", "low": torch.tensor(space.low), "high": torch.tensor(space.high)}
        case spaces.Discrete():
            counts = {"n": int(space.n), "start": int(space.start)}
            return {"type": "Discrete", **counts, "dtype": str(space.dtype)}
        case spaces.MultiDiscrete():
            counts = {"nvec": space.nvec.tolist(), "start": space.start.tolist()}
            return {"type": "MultiDiscrete", **counts, "dtype": str(space.dtype)}
        case spaces.MultiBinary():
            return {"type": "MultiBinary", "n": space.n}
        case spaces.Tuple():
            return {"type": "Tuple", "members": [stored_space(member) for member in space]}
        case spaces.Dict():
            return {"type": "Dict", "members": {key: stored_space(x) for key, x in space.items()}}
    assert isinstance(space, Sentence)
    return {"type": "Sentence"}


def restored_space(stored: dict[str, Any]) -> spaces.Space:
    arguments = {key: value for key, value in stored.items() if key != "type"}
    match stored["type"]:
        case "Box":
            low, high = stored["low"].numpy(), stored["high"].numpy()
            return spaces.Box(low, high, low.shape, low.dtype)
        case "Discrete":
            return spaces.Discrete(**arguments)
        case "MultiDiscrete":
            return spaces.MultiDiscrete(**arguments)
        case "MultiBinary":
            return spaces.MultiBinary(**arguments)
        case "Tuple":
            return spaces.Tuple(map(restored_space, stored["members"]))
        case "Dict":
            return spaces.Dict({key: restored_space(x) for key, x in stored["members"].items()})
    return Sentence()
