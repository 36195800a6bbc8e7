"""Just enough of a cluster: one job, which starts at once."""

import os
import sys
from pathlib import Path

SBATCH = """\
cp "$1" submitted.sh
export SLURM_JOB_ID=7 SLURM_NTASKS=1 SLURM_JOB_NUM_NODES=1 SLURM_PROCID=0 SLURM_LOCALID=0
(bash submitted.sh; echo "7|FAILED" > state) > cluster.log 2>&1 &
echo Submitted batch job 7
"""
SACCT = 'echo "JobID|State"; cat state 2> /dev/null; true'
SRUN = 'while [ "$1" != "{python}" ]; do shift; done; exec "$@"'
SCONTROL = 'echo "$@" >> scontrol.log'


def fake_slurm(monkeypatch):
    Path("bin").mkdir()
    srun = SRUN.format(python=sys.executable)
    for name, text in {
        "sbatch": SBATCH,
        "sacct": SACCT,
        "srun": srun,
        "scontrol": SCONTROL,
    }.items():
        Path("bin", name).write_text(f"#!/bin/bash\n{text}")
        Path("bin", name).chmod(0o755)
    monkeypatch.setenv("PATH", str(Path("bin").absolute()), prepend=os.pathsep)
