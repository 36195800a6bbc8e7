"""The keys that a search varies, and the values of each."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from pomdp_rl.core.errors import UserError
from pomdp_rl.experiments.config.loading import FOLDER, Config, read_dotted

Space = dict[str, Any]  # by dotted key: a list of choices, or low, high and perhaps log

_BUNDLED = FOLDER / "sweeps" / "spaces.yaml"


def bundled_space(algorithm: type, config: Config) -> Space:
    """That of an algorithm, among whose memories is the config's own."""
    by_class: Any = OmegaConf.to_container(OmegaConf.load(_BUNDLED))
    space: Space = {}
    for cls in reversed(algorithm.__mro__):
        space |= by_class.get(cls.__name__, {})
    own = config["model"].get("memory")
    own = own["class_path"] if isinstance(own, dict) else own
    others = [x for x in space["model.memory"] if x != str(own).rpartition(".")[2]]
    return space | {"model.memory": [own, *others]}


def read_space(path: Path) -> Space:
    """A user's file, whose keys may be dotted or nested."""

    def leaves(node: Mapping[str, Any], prefix: str) -> Space:
        space: Space = {}
        for key, x in node.items():
            is_section = isinstance(x, dict) and x.keys().isdisjoint(["low", "high"])
            space |= leaves(x, f"{prefix}{key}.") if is_section else {f"{prefix}{key}": x}
        return space

    return leaves(read_dotted(path), "")


def distributions_of(space: Space) -> dict[str, BaseDistribution]:
    """A choice is held as JSON, since Optuna takes no list or mapping for one."""
    if not space:
        raise UserError("The search space has no key.")
    return {key: _distribution(key, values) for key, values in space.items()}


def keys_of(params: Mapping[str, Any]) -> dict[str, Any]:
    """From Optuna's parameters to a config's keys."""
    return {key: json.loads(x) if isinstance(x, str) else x for key, x in params.items()}


def _distribution(key: str, values: Any) -> BaseDistribution:
    if isinstance(values, list) and values:
        return CategoricalDistribution([*dict.fromkeys(map(json.dumps, values))])
    try:
        is_whole = isinstance(values["low"], int) and isinstance(values["high"], int)
        return (IntDistribution if is_whole else FloatDistribution)(**values)
    except (KeyError, TypeError, ValueError) as error:
        cause = f" {error}" if isinstance(error, ValueError) else ""
        raise UserError(
            f"In the search space, {key} must be a list of choices, or as in "
            f"{{low: 1e-4, high: 1e-2, log: true}}, not {values}.{cause}"
        ) from error
