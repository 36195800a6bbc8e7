"""Test a paper's claim: try each method's step sizes on a spare seed, then sweep other seeds.

Usage: python -m benchmarks.claims CLAIM [--out FOLDER] [--jobs N] [--seeds N ...] [--only NAME ...]

It can be stopped and run again. It ends with a report, whose tables are those in docs/results.
"""

import argparse
from pathlib import Path

from pomdp_rl.cli.main import main as command_line
from pomdp_rl.experiments.sweep.results import final_return

TUNING_SEED, SEEDS = "20", ("0", "1", "2")
LEARNING_RATES = "model.learning_rate", "1e-4", "3e-4", "1e-3"
ARM_PRESETS_LEARNING_RATE = "model.learning_rate", "5e-4"
MIDDLE_LEARNING_RATE = "model.learning_rate", "3e-4"
PRESETS_LEARNING_RATE = "model.learning_rate", "1e-3"  # chosen for Simple DQN, which takes no part
TRUST_REGIONS = "model.max_kl", "0.003", "0.01", "0.03"
CLAIMS = {
    "curriculum": {
        "arm": LEARNING_RATES,
        "arm_relative_bonus": MIDDLE_LEARNING_RATE,  # the one that suits ARM
        "double_dqn": LEARNING_RATES,
        "dueling_dqn": LEARNING_RATES,
        "trpo": TRUST_REGIONS,
    },
    "doom": dict.fromkeys(["arm", "off_policy_arm", "double_dqn"], MIDDLE_LEARNING_RATE),
    "pong": dict.fromkeys(
        ["arm_4_frames", "arm_1_frame", "dqn_4_frames", "dqn_1_frame"], ARM_PRESETS_LEARNING_RATE
    ),
    "my_way_home": dict.fromkeys(
        ["arm", "double_dqn", "a2c", "a2c_lstm"], ARM_PRESETS_LEARNING_RATE
    ),
    "basic": dict.fromkeys(["dqn", "drqn"], PRESETS_LEARNING_RATE),
    "cliff": dict.fromkeys(["dqn", "drqn"], PRESETS_LEARNING_RATE),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("claim", choices=CLAIMS)
    parser.add_argument("--out", type=Path, default=Path("runs/claims"))
    parser.add_argument("--jobs", default="2")
    parser.add_argument("--seeds", nargs="+", default=SEEDS)
    parser.add_argument(
        "--only", nargs="+", metavar="NAME", help="run these methods, and make no report"
    )
    settings = parser.parse_args()
    tuning, final = (settings.out / settings.claim / stage for stage in ("tuning", "final"))
    for method, (key, *values) in CLAIMS[settings.claim].items():
        if settings.only and method not in settings.only:
            continue
        config = Path(__file__).parent / settings.claim / f"{method}.yaml"
        sweep = ["sweep", "--config", str(config), "--jobs", settings.jobs]
        sweep += ["--wandb.mode", "disabled", "--vary", key]
        best = values[0]
        if len(values) > 1:
            command_line([*sweep, *values, "--seeds", TUNING_SEED, "--out", str(tuning)])
            folders = {x: tuning / f"{method},{key}={x}" / f"seed_{TUNING_SEED}" for x in values}
            returns = {x: final_return(folder) for x, folder in folders.items()}
            print(f"{method}, final return by {key}: {returns}", flush=True)
            best = max(returns, key=returns.__getitem__)
        command_line([*sweep, best, "--seeds", *settings.seeds, "--out", str(final)])
    if not settings.only:
        command_line(["report", str(final), "--out", f"{final}.html"])


if __name__ == "__main__":
    main()
