"""Ways to order the five levels, each with the same ARM and the paper's 312,500 steps.

Usage: python -m benchmarks.teacher [NAME ...] [--seeds 0 1 2]
"""

import argparse

from benchmarks.final_policy import final_scores

BASE = (
    "--config arm_minecraft_continuous --data.env_kwargs.movement grid "
    "--total_steps 312500 --model.epsilon_steps 250000"
)
NO_ORDER = "--curriculum.mastery null --curriculum.review 0"
CURRICULA = {
    "schedule": f"{NO_ORDER} --curriculum.steps_per_level 62500",
    "window": f"{NO_ORDER} --curriculum.teacher window",
    "sampling": f"{NO_ORDER} --curriculum.teacher sampling",
    "online": f"{NO_ORDER} --curriculum.teacher online",
    "mastery": "--curriculum.mastery 0.95",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(CURRICULA)}")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    settings = parser.parse_args()
    for name in settings.names or CURRICULA:
        for seed in settings.seeds:
            scores = final_scores(f"{BASE} {CURRICULA[name]}".split(), seed, episodes=200)
            wins = ", ".join(f"{score['success_rate']:.3f}" for score in scores)
            print(f"{name}, seed {seed}, wins on each level: {wins}", flush=True)


if __name__ == "__main__":
    main()
