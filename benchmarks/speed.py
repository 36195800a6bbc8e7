"""Every speed goal, as ratios measured side by side. It needs an idle machine."""

import subprocess
import sys
from functools import partial

from benchmarks import simulator, versus_sb3
from benchmarks.learning import RUN
from benchmarks.timing import report, seconds_per_call


def start_up() -> bool:
    run = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
    commands = {name: partial(run, [sys.executable, RUN, name]) for name in ("--help", "list")}
    seconds = seconds_per_call(commands, calls=1, repeats=3)
    return all([report(f"{name}, seconds", x, at_most=1) for name, x in seconds.items()])  # noqa: C419


if __name__ == "__main__":
    sys.exit(not all([start_up(), simulator.main(), versus_sb3.main()]))
