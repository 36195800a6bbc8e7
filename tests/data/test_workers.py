"""Environments in worker processes."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import torch
from lightning import Callback

from pomdp_rl import UserError
from pomdp_rl.algorithms import PPO
from pomdp_rl.callbacks import Curriculum, Evaluation
from pomdp_rl.cli import fit_command
from pomdp_rl.networks import LSTM
from tests.support.paths import ROOT
from tests.support.training import fit, weights

pytestmark = pytest.mark.xdist_group("workers")

STUCK = """
import numpy as np
from pomdp_rl.spaces.spec import AgentSpec
from pomdp_rl.envs.vector.batch import BatchSettings
from pomdp_rl.envs.tasks import make_tasks
from pomdp_rl.envs.vector.worker_batch import make_batch

tasks = make_tasks("tests.support.toy_envs:Faulty-v0", {"fault": "hang", "engine": True})
env = tasks[0].make()
spec = AgentSpec(env.observation_space, env.action_space)
batch = make_batch(tasks, 2, BatchSettings(spec, num_workers=2), seed=0)
batch.start(np.ones(2, bool))
while True:
    batch.step(np.zeros(2, int))
"""


def worker_pids():
    return {int(line) for line in Path("pids").read_text().split()} - {os.getpid()}


def test_workers_change_nothing_in_a_run_with_a_memory_a_curriculum_and_uneven_episodes():
    def train(num_workers):
        levels = [{"max_episode_steps": 9}, {"max_episode_steps": 15}]
        callbacks = [Curriculum(levels, 80), Evaluation(episodes=3, videos=False)]
        model = PPO(memory=LSTM(4), rollout_steps=16, epochs=1)
        return fit("CartPole-v1", 240, model, callbacks, num_envs=5, num_workers=num_workers)

    here, in_workers = train(0), train(2)
    assert torch.equal(weights(here), weights(in_workers))
    assert here.logger.rows == in_workers.logger.rows


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        ("nan", UserError, "Faulty-v0 at step 3 of an episode: The reward is nan"),
        ("raise", RuntimeError, r"(?s)toy_envs\.py.*ZeroDivisionError"),
        ("die", UserError, "exit code 7"),
    ],
)
def test_a_workers_failure_is_named_and_ends_them_all(fault, error, message):
    with pytest.raises(error, match=message):
        fit("Faulty-v0", 64, env_kwargs={"fault": fault, "engine": True}, num_workers=2)
    assert len(worker_pids()) == 2 + 4
    assert not running(worker_pids())


class Terminate(Callback):
    def on_train_batch_end(self, *_):
        signal.raise_signal(signal.SIGTERM)


def test_sigterm_ends_the_workers_and_is_no_success():
    callbacks = f"--trainer.callbacks=[{__name__}.Terminate]"
    settings = "--data.env Faulty-v0 --data.num_workers 2 --wandb.mode disabled"
    with pytest.raises(SystemExit, match="143"):
        fit_command.run([*f"--config a2c {settings}".split(), callbacks])
    assert len(worker_pids()) == 2
    assert not any(map(psutil.pid_exists, worker_pids()))


def running(pids):
    processes = [psutil.Process(pid) for pid in pids if psutil.pid_exists(pid)]
    _, alive = psutil.wait_procs(processes, timeout=0.2)
    return [process for process in alive if process.status() != psutil.STATUS_ZOMBIE]


def test_workers_and_what_their_environments_started_end_with_the_run():
    fit("Faulty-v0", 8, env_kwargs={"engine": True}, num_envs=2, num_workers=2)
    assert len(worker_pids()) == 4
    assert not running(worker_pids())


def test_each_worker_has_its_own_global_generator_which_follows_the_seed():
    def draws(seed):
        trainer = fit("Faulty-v0", 22, num_envs=2, num_workers=2, seed=seed)
        return [episode.total_reward % 1 for episode in trainer.datamodule.round_episodes]

    first = draws(0)
    assert draws(0) == first
    assert len({*first, *draws(1)}) == 4


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT], ids=["SIGKILL", "Ctrl-C"])
def test_not_even_a_stuck_worker_or_its_engine_outlives_its_parent(how):
    Path("pids").touch()
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    with subprocess.Popen([sys.executable, "-c", STUCK], env=environment) as parent:
        while len(worker_pids()) < 4:
            assert parent.poll() is None
            time.sleep(0.05)
        family = psutil.Process(parent.pid).children(recursive=True)
        parent.send_signal(how)
    _, alive = psutil.wait_procs(family, timeout=10)
    assert [x for x in alive if x.status() != psutil.STATUS_ZOMBIE] == []


def test_workers_outlast_a_sigterm_to_the_whole_job():
    program = """
import psutil
from pomdp_rl.envs.vector.workers import Worker, outlast_sigterm, stop
from io import StringIO
outlast_sigterm()
worker = Worker(lambda: StringIO("alive"), [], 0, 0)
worker.ask("tell"), worker.answer()
for process in psutil.Process().children(recursive=True):
    process.terminate()
worker.ask("read")
print(worker.answer())
stop([worker])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "alive\n"
