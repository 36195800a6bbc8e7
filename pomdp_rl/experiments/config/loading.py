"""From config files and command-line values to one resolved mapping.

A class is written as its ``class_path`` with its arguments beside it. Lightning's form, with the
arguments under ``init_args``, reads the same.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pomdp_rl import configs
from pomdp_rl.core.errors import UserError
from pomdp_rl.core.references import is_reference, map_text, unescaped
from pomdp_rl.experiments.config.interpolation import interpolated

BUNDLED = Path(configs.__file__).parent
# Text that YAML would misread: a folder named 2024, a run named "no", 1:00:00:00 as base 60.
_VERBATIM_KEYS = {
    "config",
    "ckpt_path",
    "out",
    "run_dir",
    "trainer.max_time",
    "wandb.entity",
    "wandb.name",
    "wandb.project",
    "wandb.group",
}
_OPTIONAL_SECTIONS = "curriculum", "evaluation", "measurements"  # null turns these off
_CLASS_KEYS = "model", "encoder", "memory"

Config = dict[str, Any]


def split_arguments(arguments: Sequence[str]) -> Iterator[tuple[str, Any]]:
    """The keys and values of ``--KEY VALUE`` and ``--KEY=VALUE``."""
    remaining = iter(arguments)
    for argument in remaining:
        if not argument.startswith("--"):
            raise UserError(f"Expected --KEY VALUE, and found {argument!r}.")
        key, equals, text = argument[2:].partition("=")
        if not equals and (text := next(remaining, "--")).startswith("--"):
            raise UserError(f"--{key} needs a value.")
        try:
            is_duration = key == "trainer.max_time" and text.startswith(("{", "${"))
            verbatim = key in _VERBATIM_KEYS and text != "null" and not is_duration
            yield key, text if verbatim else _as_dict(OmegaConf.from_dotlist([f"x={text}"]))["x"]
        except (yaml.YAMLError, OmegaConfBaseException) as error:
            raise UserError(f"Cannot read the value of --{key}: {error}") from error


def load_config(names: Iterable[str], overrides: Iterable[tuple[str, Any]] = ()) -> Config:
    config: Config = {}
    for name in names:
        config = merge(config, _read(find_config(name, Path()), ()))
    return resolve(config, overrides)


def read_stored(path: Path) -> Config:
    """A config that a run or a sweep wrote, as data: nothing is filled in, and nothing extended."""
    config, dotted = _parse(path)
    config = _overridden(config, dotted.items())
    return map_text(config, lambda text: text if is_reference(text) else unescaped(text))


def resolve(config: Config, overrides: Iterable[tuple[str, Any]]) -> Config:
    """Apply dotted overrides, and only then fill in ``${...}``, so that it follows them."""
    config = interpolated(_overridden(config, overrides))
    for section in ("data", "trainer", "wandb", "checkpoint", *_OPTIONAL_SECTIONS):
        value = config.get(section, {})
        if not (isinstance(value, dict) or (value is None and section in _OPTIONAL_SECTIONS)):
            raise UserError(f"{section} must hold keys, as in --{section}.KEY VALUE, not {value}.")
    return config


def find_config(name: str, folder: Path, extended_by: Path | None = None) -> Path:
    """A file in ``folder``, else a bundled config. A file may extend its bundled namesake."""
    own = folder / os.path.expanduser(name)  # noqa: PTH111  (Path's raises on ~draft.yaml)
    for path in (own, Path(f"{own}.yaml"), BUNDLED / name, BUNDLED / f"{name}.yaml"):
        if path.is_file() and path.resolve() != extended_by:
            return path.resolve()
    beside = [str(Path(name).parent / path.name) for path in own.parent.glob("*.y*ml")]
    bundled = [path.name for path in BUNDLED.glob("*.yaml")]
    nearest = get_close_matches(name, {*beside, *bundled} - {name}, cutoff=0)
    raise UserError(
        f"There is no config {name!r}. Give a path, or a name that the list command shows. "
        f"The nearest are {', '.join(nearest)}."
    )


def merge(base: Any, update: Any, name: object = None) -> Any:
    """Mappings merge, anything else replaces, and a new class drops the old one's arguments."""
    is_class = isinstance(base, dict) and ("class_path" in base or name in _CLASS_KEYS)
    if is_class and isinstance(update, str):
        update = update if update.startswith("${") else {"class_path": update}
    if isinstance(base, str) and isinstance(update, dict) and not base.startswith("${"):
        base = {"class_path": base}
    if not isinstance(base, dict) or not isinstance(update, dict):
        return update
    if "class_path" in base and _class_name(update.get("class_path")) not in (
        None,
        _class_name(base["class_path"]),
    ):
        return update
    return base | {key: merge(base.get(key), value, key) for key, value in update.items()}


def flatten_classes(node: Any) -> Any:
    if isinstance(node, list):
        return [flatten_classes(item) for item in node]
    if not isinstance(node, dict):
        return node
    flat = {key: flatten_classes(value) for key, value in node.items()}
    return flat | flat.pop("init_args") if isinstance(flat.get("init_args"), dict) else flat


def nest_classes(node: Any) -> Any:
    """The form that Lightning's parser takes."""
    if isinstance(node, list):
        return [nest_classes(item) for item in node]
    if not isinstance(node, dict):
        return node
    arguments = {key: nest_classes(value) for key, value in node.items()}
    if "class_path" not in arguments:
        return arguments
    outer = {key: arguments.pop(key) for key in ("class_path", "dict_kwargs") if key in arguments}
    return {**outer, "init_args": arguments}


def _read(path: Path, chain: tuple[Path, ...]) -> Config:
    if path in chain:
        raise UserError(f"Configs extend each other in a circle: {path} is its own base.")
    config, dotted = _parse(path)
    if isinstance(base := config.pop("extends", None), list | dict):
        raise UserError(f"extends takes one name, and {path} gives it {base}.")
    if base is None:
        return _overridden(config, dotted.items())
    inherited = _read(find_config(str(base), path.parent, path), (*chain, path))
    return _overridden(merge(inherited, config), dotted.items())


def _parse(path: Path) -> tuple[Config, Config]:
    """A file's nested keys, and its dotted ones."""
    try:
        with path.open("rb") as file:  # as bytes, so that YAML honours a byte-order mark
            config = flatten_classes(_as_dict(OmegaConf.load(file)))
        as_text = yaml.load(path.read_bytes(), yaml.BaseLoader) or {}
    except yaml.reader.ReaderError as error:
        raise UserError(f"Cannot read {path}: {error.reason}. Save it as UTF-8.") from error
    except (OSError, yaml.YAMLError, OmegaConfBaseException) as error:
        has_tab = "cannot start any token" in str(error) and b"\t" in path.read_bytes()
        remedy = "\nIndent with spaces, not tabs." if has_tab else ""
        raise UserError(f"Cannot read {path}: {error}{remedy}") from error
    if not isinstance(config, dict) or not isinstance(as_text, dict):
        raise UserError(f"{path} must hold keys and values, as in total_steps: 1e6.")
    _restore_text(config, as_text)
    for section in ("model", "data", "trainer", "wandb", "checkpoint"):
        if config.get(section, {}) is None:  # its keys are commented out, and null means nothing
            del config[section]
    return config, {str(key): config.pop(key) for key in [*config] if "." in str(key)}


def _restore_text(config: Config, as_text: Config, prefix: str = "") -> None:
    for name, value in config.items():
        if isinstance(value, dict) and isinstance(as_text.get(name), dict):
            _restore_text(value, as_text[name], f"{prefix}{name}.")
        elif f"{prefix}{name}" in _VERBATIM_KEYS and isinstance(value, int | float):
            config[name] = as_text.get(name, value)


def _overridden(config: Config, overrides: Iterable[tuple[str, Any]]) -> Config:
    """Classes are chosen before their arguments are set, so that no order drops a value."""
    leaves: list[tuple[tuple[Any, ...], Any]] = []
    for key, value in overrides:
        for place, leaf in _leaves(flatten_classes(_nested(key.split("."), value))):
            if leaf is None:  # it turns a section off, with all that was set in it so far
                leaves = [x for x in leaves if x[0][: len(place)] != place]
            leaves.append((place, leaf))
    for place, leaf in sorted(leaves, key=lambda x: len(x[0]) - (x[0][-1] == "class_path")):
        config = merge(config, _nested(place, leaf))
    return config


def _leaves(node: Any, place: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    if isinstance(node, dict) and node:
        for key, value in node.items():
            yield from _leaves(value, (*place, key))
    else:
        yield place, node


def _nested(place: Sequence[Any], value: Any) -> Any:
    return {place[0]: _nested(place[1:], value)} if place else value


def _as_dict(config: Any) -> Any:
    return OmegaConf.to_container(config)


def _class_name(class_path: object) -> str | None:
    return None if class_path is None else str(class_path).rpartition(".")[2]
