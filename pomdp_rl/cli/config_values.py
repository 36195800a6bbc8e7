"""Values as people write them."""

from typing import Any

from jsonargparse import ArgumentParser

from pomdp_rl.cli.config import Config


def as_typed(config: Config, parser: ArgumentParser) -> Config:
    """Take what people write for what they mean: ``1e6`` for a count, null for no evaluation."""

    def whole(value: Any) -> Any:
        if isinstance(value, list):
            return [whole(item) for item in value]
        return int(value) if isinstance(value, float) and value.is_integer() else value

    config = {key: whole(value) for key, value in config.items()}
    for section in ("model", "data", "curriculum", "evaluation", "measurements"):
        if isinstance(config.get(section), dict):
            config[section] = {key: whole(value) for key, value in config[section].items()}
    if config.get("evaluation", {}) is None:
        config["evaluation"] = {"episodes": 0}
    if config.get("measurements", {}) is None:
        del config["measurements"]
    return config
