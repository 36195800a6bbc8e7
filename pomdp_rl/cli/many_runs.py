"""The arguments of every command that trains many runs."""

import argparse
from pathlib import Path

from pomdp_rl.core.errors import UserError, require_at_least
from pomdp_rl.experiments.config.loading import read_value
from pomdp_rl.experiments.sweep.training import Machines


class ManyRunsParser(argparse.ArgumentParser):
    """Has ``--out``, ``--seeds``, and the keys that say where to train."""

    def __init__(self, name: str, description: str | None, seeds: range) -> None:
        epilog = "Any other --KEY VALUE is given to every fit."
        super().__init__(name, description=description, epilog=epilog, allow_abbrev=False)
        self.add_argument("--out", required=True, help="The folder for the runs.")
        self.add_argument("--seeds", type=int, nargs="+", default=[*seeds], help="%(default)s")
        self.add_argument("--jobs", type=int, help="Runs at once; here, one a core or GPU.")
        self.add_argument("--gpus", nargs="+", default=[], help="Those to use; by default, all.")
        self.add_argument("--slurm", help="Submit to SLURM, with keys such as '{time: 240}'.")

    def read(self, arguments: list[str]) -> tuple[argparse.Namespace, list[str]]:
        """Its settings, with ``machines`` among them, and the words that are left for ``fit``."""
        settings, others = self.parse_known_args(arguments)
        require_at_least(1, jobs=settings.jobs)
        require_at_least(0, seeds=min(settings.seeds))
        if len({*settings.seeds}) < len(settings.seeds):
            raise UserError("--seeds has a seed twice. Give each name, value and seed once.")
        slurm = read_value("slurm", settings.slurm) if settings.slurm else None
        if settings.slurm and not isinstance(slurm, dict):
            raise UserError("--slurm takes submitit's keys, as in '{partition: gpu, time: 240}'.")
        settings.machines = Machines(settings.jobs, settings.gpus, slurm)
        settings.out = Path(settings.out).expanduser().absolute()
        return settings, others
