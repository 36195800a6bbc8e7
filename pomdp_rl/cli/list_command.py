"""``list``: the configs, algorithms and environments on offer."""

import argparse

import gymnasium

from pomdp_rl.experiments.config.loading import BUNDLED, load_config


def run(arguments: list[str]) -> None:
    """Print the bundled configs, the algorithms and the environments."""
    argparse.ArgumentParser(prog="list", description=__doc__).parse_args(arguments)
    paths = [BUNDLED[name] for name in sorted(BUNDLED)]
    width = max(len(path.name) for path in paths)
    print("Configs")
    for path in paths:
        summary = path.read_text(encoding="utf-8").splitlines()[0].removeprefix("# ")
        print(f"  {path.name:{width}}  {summary}")

    # Every algorithm has an ALGORITHM.yaml, and reading those spares importing torch.
    defaults = [path for path in paths if path.parent.name == "algorithms"]
    classes = {load_config([str(path)])["model"]["class_path"] for path in defaults}
    print("\nAlgorithms")
    for class_path in sorted(classes):
        print(f"  {class_path.rpartition('.')[2]}")

    print("\nEnvironments, besides any other Gymnasium id")
    for spec in gymnasium.registry.values():
        if spec.namespace == "pomdp_rl":
            print(f"  {spec.id}")
