"""Each algorithm with each memory, and with none, on a task that needs one.

Usage: python -m benchmarks.memories TASK [--algorithms ...] [--memories ...] [--KEY VALUE ...]

Every figure is a final policy's, from ``test``.
"""

import argparse
import time
from typing import NamedTuple

from benchmarks.final_policy import final_scores

MEMORIES = "null", "LSTM", "GRU", "LRU", "GatedTransformer", "AttentionLSTM", "MQN", "RMQN", "FRMQN"
ATTENDING = "GatedTransformer", "AttentionLSTM", "MQN", "RMQN", "FRMQN"
PIXELS = (
    "--data.env_kwargs.pixels true --model.encoder Convolutional --model.encoder.filters [32]"
    " --model.encoder.kernels [8] --model.encoder.strides [8]"
)
MEDIUM = (
    "--data.env popgym-RepeatPreviousMedium-v0 --model.rollout_steps 103 --total_steps 329600"
    " --model.sequence_length 103 --data.num_envs 32 --data.batch_size 824"
)
STANDARD_I_MAZE = "--data.env_kwargs.random_pose false --data.env_kwargs.length [5,7,9]"


class Task(NamedTuple):
    config: str  # after the algorithm's name
    figure: str
    size: int
    span: int
    algorithms: tuple[str, ...] = ("arm", "dqn", "a2c", "ppo")
    memories: tuple[str, ...] = MEMORIES
    arguments: str = ""
    test_arguments: str = ""


TASKS = {
    "tmaze": Task("tmaze_quick", "success_rate", 32, 10),
    "tmaze_pixels": Task(
        "tmaze_quick", "success_rate", 32, 10, memories=("null", "DARQN"), arguments=PIXELS
    ),
    "tmaze_long": Task("tmaze_long_quick", "success_rate", 16, 100, ("arm",), ("null", "MQN")),
    "imaze": Task(
        "imaze_quick", "success_rate", 64, 32, ("ppo",), ("null", "LSTM"), "", STANDARD_I_MAZE
    ),
    "repeat_medium": Task(
        "repeat_previous_quick", "return_mean", 32, 32, ("ppo",), arguments=MEDIUM
    ),
    "repeat_easy": Task(
        "repeat_previous_quick", "return_mean", 64, 8, ("ppo", "arm"), ("null", "GRU")
    ),
}


def final_figure(task: Task, algorithm: str, memory: str, seed: int, more: list[str]) -> float:
    arguments = f"--config {algorithm}_{task.config} {task.arguments} --model.memory {memory}"
    arguments += f" --model.memory.size {task.size}" * (memory != "null")
    arguments += f" --model.memory.span {task.span}" * (memory in ATTENDING)
    scores = final_scores([*arguments.split(), *more], seed, 500, task.test_arguments.split())
    return scores[-1][task.figure]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("--algorithms", nargs="+")
    parser.add_argument("--memories", nargs="+")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    settings, more = parser.parse_known_args()
    task = TASKS[settings.task]
    for algorithm in settings.algorithms or task.algorithms:
        for memory in settings.memories or task.memories:
            started = time.process_time()
            figures = [final_figure(task, algorithm, memory, x, more) for x in settings.seeds]
            seconds = (time.process_time() - started) / len(figures)
            shown = ", ".join(f"{x:.3f}" for x in figures)
            print(f"{algorithm}, {memory}: {task.figure} {shown}; {seconds:.0f} s each", flush=True)


if __name__ == "__main__":
    main()
