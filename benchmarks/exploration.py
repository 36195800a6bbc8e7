"""Thompson sampling against epsilon-greedy, on ever longer cliffs, with the same network and steps.

Usage: python -m benchmarks.exploration [NAME ...] [--lengths 8 12] [--seeds 0 1 2]

The cliff is fixed and the final policy greedy, so one episode says whether it is solved.
"""

import argparse

from benchmarks.final_policy import final_scores

SAME_NETWORK = "--data.env_kwargs.size 20 --model.encoder.kernels [4] --model.encoder.strides [4]"
CONFIGS = {"epsilon": f"simple_dqn_cliff_quick {SAME_NETWORK}", "thompson": "bdqn_cliff_quick"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(CONFIGS)}")
    parser.add_argument("--lengths", type=int, nargs="+", default=[8, 12, 16])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    settings = parser.parse_args()
    for name in settings.names or CONFIGS:
        for length in settings.lengths:
            arguments = f"--config {CONFIGS[name]} --data.env_kwargs.length {length}".split()
            wins = [final_scores(arguments, x, 1)[0]["success_rate"] == 1 for x in settings.seeds]
            print(f"{name}, length {length}, solved by each seed: {wins}", flush=True)


if __name__ == "__main__":
    main()
