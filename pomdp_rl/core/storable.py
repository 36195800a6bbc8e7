"""Turn state into what loads with ``weights_only=True``, and back."""

import io
import json
import zipfile
from collections.abc import Mapping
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
            known = {cls.__name__: cls for cls in np.random.BitGenerator.__subclasses__()}
            if (name := state["bit_generator"]) not in known:
                raise UserError(f"The checkpoint names {name}, which is no bit generator of NumPy.")
            bits = known[name]()
            bits.state = revived(state)
            return np.random.Generator(bits)
        case {"__kind__": "torch generator", "state": state}:
            return torch.Generator().set_state(state)
        case dict():
            return {key: revived(x) for key, x in value.items()}
        case list() | tuple():
            return type(value)(map(revived, value))
    return value


def plain(setting: Any) -> Any:
    """A setting in the types that a config can hold."""
    match setting:
        case np.generic() | np.ndarray():
            return setting.tolist()
        case Mapping():
            return {plain(key): plain(value) for key, value in setting.items()}
        case list() | tuple():
            return (list if isinstance(setting, list) else tuple)(map(plain, setting))
        case Path():
            return str(setting)
        case bool() | int() | float() | str() | None:
            return json.loads(json.dumps(setting))  # a subclass, such as an enum, would be pickled
    raise UserError(
        f"A checkpoint cannot hold the setting {setting!r}. Use numbers, text or lists."
    )


def _key(key: Any) -> Any:
    if isinstance(key, tuple):
        return tuple(map(_key, key))
    return key.item() if isinstance(key, np.generic) else storable(key)


def save(contents: Any, path: Path) -> None:
    # Through memory, since torch's own writer does not say that the disk is full.
    torch.save(contents, file := io.BytesIO())
    write_whole(path, file.getbuffer())


def load(path: Path, remedy: str, mmap: bool = False) -> Any:
    """What ``save`` wrote, on the CPU. A damaged file is refused with this ``remedy``."""
    require_intact(path, remedy)
    try:
        return torch.load(path, map_location="cpu", weights_only=True, mmap=mmap)
    except Exception as error:  # a zip file of something else fails in any of a dozen ways
        raise _damaged(path, remedy) from error


def require_intact(path: Path, remedy: str) -> None:
    """Torch writes a zip file with checksums, and never reads them."""
    try:
        with zipfile.ZipFile(path) as archive:
            is_intact = archive.testzip() is None
    except PermissionError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except Exception as error:  # damage shows as any of a dozen kinds, depending on where it lies
        raise _damaged(path, remedy) from error
    if not is_intact:
        raise _damaged(path, remedy)


def _damaged(path: Path, remedy: str) -> UserError:
    return UserError(f"{path} is damaged or is not a checkpoint's file. {remedy}")
