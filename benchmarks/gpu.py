"""On a GPU: the CUDA tests, the main command and a wide task, in under ten minutes.

Usage: python -m benchmarks.gpu [--out runs/gpu] [--accelerator cuda] [--seconds 220]

Each part runs in a process of its own, and one that fails or overruns does not stop the others.
Times are by the wall clock, since the host's processor time leaves out its waits for the GPU.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import torch

CHECKOUT = Path(__file__).resolve().parents[1]
TEST_SECONDS, SAMPLE_SECONDS, GRACE_SECONDS = 150, 30, 50  # the last for start-up and evaluation
TENSOR_RECALL = "pomdp_rl.envs.toy.tensor_recall:TensorRecall"


def run(arguments: list[str], seconds: float, log: Path) -> dict[str, Any]:
    """Run Python with its output in ``log``. The status is None if it overran."""
    started = time.monotonic()
    with log.open("w") as output:
        try:
            command = [sys.executable, *arguments]
            pipes: dict[str, Any] = {"stdout": output, "stderr": subprocess.STDOUT}
            status = subprocess.run(command, cwd=CHECKOUT, timeout=seconds, **pipes).returncode
        except subprocess.TimeoutExpired:
            status = None
    return {"status": status, "seconds": round(time.monotonic() - started, 1)}


def fit(keys: str, seconds: int, accelerator: str, folder: Path) -> dict[str, Any]:
    """Train for at most that long, and read the run's figures."""
    limits = ["--trainer.max_time", time.strftime("00:%H:%M:%S", time.gmtime(seconds))]
    common = f"--trainer.accelerator {accelerator} --wandb.mode disabled --evaluation.videos false"
    common += " --evaluation.episodes 1" * (accelerator == "cpu")  # which only tries this script
    arguments = ["run.py", "fit", *f"{keys} {common}".split(), *limits, "--run_dir", str(folder)]
    figures = run(arguments, seconds + GRACE_SECONDS, folder.with_suffix(".log"))
    if figures["status"] == 0:
        summary = json.loads((folder / "summary.json").read_text())
        figures |= {key: summary[key] for key in ("env_steps", "wall_seconds", "evaluation")}
        figures["steps_a_second"] = round(summary["env_steps"] / summary["wall_seconds"])
    return figures


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/gpu"))
    parser.add_argument("--accelerator", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--seconds", type=int, default=220, help="the most that a training takes")
    given = parser.parse_args()
    device, out = given.accelerator, given.out.absolute()
    if device == "cuda" and not torch.cuda.is_available():
        parser.error("torch finds no GPU.")
    if out.exists():
        parser.error(f"{out} exists. Give another --out.")
    out.mkdir(parents=True)
    wide = (
        f"--data.env {TENSOR_RECALL} --data.env_kwargs.device {device} "
        "--data.num_envs 4096 --model.rollout_steps 16 --data.batch_size 16384 "
        "--data.steps_per_round 65536 --total_steps 20000000 --evaluation.every_steps null"
    )
    parts = {}
    if device == "cuda":
        tests = "-m pytest tests/cuda -m cuda --numprocesses logical --maxprocesses 14"
        parts["tests"] = run(tests.split(), TEST_SECONDS, out / "tests.log")
    main_command, sample = "--config arm_minecraft.yaml", min(given.seconds, SAMPLE_SECONDS)
    trainings = {
        "wide": (wide, sample),
        "arm_minecraft": (main_command, sample),
        "compiled": (f"{main_command} --compile reduce-overhead", given.seconds),
    }
    for name, (keys, seconds) in trainings.items():
        parts[name] = fit(keys, seconds, device, out / name)
    name = torch.cuda.get_device_name() if device == "cuda" else "cpu"
    figures = json.dumps({"device": name, "torch": torch.__version__, **parts}, indent=2)
    (out / "figures.json").write_text(figures)
    print(figures)
    return all(part["status"] == 0 for part in parts.values())


if __name__ == "__main__":
    sys.exit(not main())
