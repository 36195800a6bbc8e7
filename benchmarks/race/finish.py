"""The clock and the finishing line, which every side shares. It needs no library."""

import argparse
import json
import time
from collections import deque
from collections.abc import Iterable
from statistics import fmean

EPISODES = 100  # the latest of training, whose mean return is the score


def side_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("task")
    parser.add_argument("seed", type=int)
    parser.add_argument("goal", type=float)
    parser.add_argument("seconds", type=float)
    return parser


class Finish:
    """Make it just before the first step."""

    def __init__(self, given: argparse.Namespace) -> None:
        self._given, self._started = given, time.process_time()
        self._returns: deque[float] = deque(maxlen=EPISODES)

    def is_over(self, steps: int, returns: Iterable[float]) -> bool:
        """Take in a rollout once it has been learned from. After the last, print the result."""
        self._returns.extend(returns)
        seconds = time.process_time() - self._started
        score = fmean(self._returns) if len(self._returns) == EPISODES else -1
        if score < self._given.goal and seconds < self._given.seconds:
            return False
        result = {"seconds": seconds, "start_up": self._started, "steps": steps, "score": score}
        print(json.dumps(result))
        return True
