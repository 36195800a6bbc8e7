"""Test a paper's claim: tune every method alike on a spare seed, then sweep three others.

Usage: python -m benchmarks.claims CLAIM [--out FOLDER] [--jobs N]

It can be stopped and run again. It ends with a report, whose tables are those in docs/results.
"""

import argparse
from pathlib import Path
from statistics import fmean

from pomdp_rl.cli.main import main as command_line
from pomdp_rl.cli.saved_run import read_run

TUNING_SEED, SEEDS = "20", ("0", "1", "2")
STEP_SIZES = "model.learning_rate", "1e-4", "3e-4", "1e-3"
TRUST_REGIONS = "model.max_kl", "0.003", "0.01", "0.03"
CLAIMS = {
    "curriculum": {
        "arm": STEP_SIZES,
        "double_dqn": STEP_SIZES,
        "dueling_dqn": STEP_SIZES,
        "trpo": TRUST_REGIONS,
    },
}


def final_return(folder: Path) -> float:
    run = read_run(folder)
    return fmean(score["return_mean"] for score in run.scores.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("claim", choices=CLAIMS)
    parser.add_argument("--out", type=Path, default=Path("runs/claims"))
    parser.add_argument("--jobs", default="2")
    settings = parser.parse_args()
    tuning, final = (settings.out / settings.claim / stage for stage in ("tuning", "final"))
    for method, (key, *values) in CLAIMS[settings.claim].items():
        config = Path(__file__).parent / settings.claim / f"{method}.yaml"
        sweep = ["sweep", "--config", str(config), "--jobs", settings.jobs]
        sweep += ["--wandb.mode", "disabled", "--vary", key]
        command_line([*sweep, *values, "--seeds", TUNING_SEED, "--out", str(tuning)])
        returns = {
            x: final_return(tuning / f"{method},{key}={x}" / f"seed_{TUNING_SEED}") for x in values
        }
        print(f"{method}, final return by {key}: {returns}", flush=True)
        best = max(returns, key=returns.__getitem__)
        command_line([*sweep, best, "--seeds", *SEEDS, "--out", str(final)])
    command_line(["report", str(final), "--out", f"{final}.html"])


if __name__ == "__main__":
    main()
