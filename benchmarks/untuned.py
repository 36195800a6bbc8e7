"""The algorithms' own configs on tasks that they have no preset for, and ARM's options.

Usage: python -m benchmarks.untuned NAME ... --out FOLDER [--seeds N ...] [--only TEXT]

Run again, it keeps the runs that have finished. Each line has a final policy's mean return, any
success rate, and the run's evaluations.
"""

import argparse
import os
import shlex
from pathlib import Path
from typing import NamedTuple

from benchmarks.kept_runs import train_once


class Study(NamedTuple):
    runs: dict[str, str]  # a config, and its keys
    seeds: tuple[int, ...] = (3, 4, 5)


def hiding(env: str, hidden: object) -> str:
    return f"--data.env {env} --data.wrappers '[{{class_path: Mask, hidden: {hidden}}}]'"


def in_units(config: str, scale: str) -> str:
    task = "Pendulum-v1" if config in ("carm", "sac") else "CartPole-v1"
    keywords = f"'{{task: {task}, scale: {scale}}}'"
    return f"{config} --data.env benchmarks.tasks:in_units --data.env_kwargs {keywords}"


NO_VELOCITY, NO_ANGLE = hiding("Pendulum-v1", [2]), hiding("Pendulum-v1", [0, 1])
CHEETAH = f"{hiding('HalfCheetah-v5', [*range(8, 17)])} --total_steps 1e5 --evaluation.episodes 10"
REWARDED_GRU = "--model.memory GRU --data.previous_reward true"
FORGETFUL = "--data.action_history 0 --data.previous_reward false"
TAXI = "default --data.env Taxi-v4 --total_steps 3e5 --evaluation.every_steps 25000"
MARKOVIAN = "--data.privileged state --data.env benchmarks.tasks:with_state --data.env_kwargs.task"
TMAZE = (
    "default --data.env pomdp_rl/TMaze-v0 --data.env_kwargs.length 100 --evaluation.episodes 200"
)
CORRIDOR = "--data.env pomdp_rl/ShortCorridor-v0 --model.gamma 1 --evaluation.episodes 1000"
CUE = "--data.env benchmarks.tasks:Cue"
DISCRETE = "default", "arm", "armpg", "dqn", "drqn", "bdqn", "fqi", "a2c", "a3c", "ppo", "trpo"
# Every algorithm and every memory for vectors, at least once. A replay of sequences is slow.
CUE_PAIRS = {
    "default FFM": 1e5, "arm GatedDeltaNet": 1e5, "armpg LSTM": 1e5, "fqi MinGRU": 3e5,
    "a2c GatedLRU": 3e5, "a3c GRU": 3e5, "ppo AttentionLSTM": 1e5, "ppo FRMQN": 1e5,
    "trpo LRU": 1e5, "dqn GatedTransformer": 3e4, "drqn RMQN": 3e4, "bdqn MQN": 3e4,
}  # fmt: skip
REGRETS = {
    "plain": "--model.regret_discount_power null",
    "constant": "--model.regret_discount_power null --model.regret_discount 0.95",
    "early": "--model.regret_discount_power 1.5",
    "predictive": "--model.regret_discount_power 2.3 --model.predictive true",
}
LEVEL_5, LEVEL_5_TRPO, LEVEL_5_DQN = (
    shlex.quote(str(Path(__file__).with_name(f"level_5{x}.yaml"))) for x in ("", "_trpo", "_dqn")
)
FIT = (
    f"{LEVEL_5} --model.td_lambda 0.8 --model.shared_trunk true --data.reward_scale 5"
    " --model.relative_bonus true"
)
SLOW_TARGET_DQN = f"{LEVEL_5_DQN} --data.reward_scale 5 --model.target_update_steps 2500"
RECALLING = "--model.memory GatedLRU --data.action_history 1 --data.previous_reward true"
FINAL_ONLY = "--evaluation.every_steps null"
# Each of the default's parts, taken away on a task of the kind that it is meant for.
WITHOUT = {
    "popgym-AutoencodeEasy-v0": {"attention": "--model.memory GatedLRU"},
    "popgym-CountRecallEasy-v0": {
        "shorter_gammas": "--model.shorter_gammas []",
        "forecast": "--model.forecast_weight 0",
        "muon": "--model.optimizer adam",
    },
    "popgym-BattleshipEasy-v0": {
        "joint_choice": "--model.joint_choice false",
        "tally": "--model.tally false",
    },
    "MiniGrid-DoorKey-8x8-v0": {"bonus": "--model.exploration_bonus false"},
    "popgym-PositionOnlyCartPoleEasy-v0": {
        "barrier_and_drift": "--model.barrier_weight 0 --model.drift_weight 0"
    },
    "popgym-MineSweeperEasy-v0": {"sharpening": "--model.final_sharpness 1"},
}
EASY = "MineSweeperEasy", "RepeatPreviousEasy"


def with_each_regret(**tasks: str) -> dict[str, str]:
    return {f"{a}_{b}": f"{x} {y}" for a, x in tasks.items() for b, y in REGRETS.items()}


STUDIES = {
    "annuity": Study(
        with_each_regret(
            annuity="arm --data.env benchmarks.tasks:Annuity --model.gamma 0.95 --total_steps 3e4"
        ),
        (8, 9, 10, 11, 12),
    ),
    "corridor": Study(with_each_regret(corridor=f"arm {CORRIDOR} --evaluation.every_steps null")),
    "regrets": Study(
        with_each_regret(
            level_5="arm_minecraft_quick",
            **{task: f"arm --data.env popgym-{task}-v0 {RECALLING}" for task in EASY},
        ),
        (3,),
    ),
    "default": Study({"pendulum": f"default {NO_VELOCITY}"}),
    "long_tmaze": Study({"tmaze": f"{TMAZE} --total_steps 3e6"}, (9, 10, 11, 12, 13, 14)),
    "minigrid": Study(
        {
            "S7": "default --data.env MiniGrid-MemoryS7-v0",
            "S11": "default --data.env MiniGrid-MemoryS11-v0 --total_steps 3e6",
        }
    ),
    "level_5": Study(
        {
            "algorithm_1": LEVEL_5,
            "fit": FIT,
            "no_lambda": f"{FIT} --model.td_lambda null",
            "no_shared_trunk": f"{FIT} --model.shared_trunk false",
            "no_reward_scale": f"{FIT} --data.reward_scale 1",
            "no_relative_bonus": f"{FIT} --model.relative_bonus false",
        },
        (20,),
    ),
    "level_5_rivals": Study(
        {
            "trpo": LEVEL_5_TRPO,
            "trpo_2": f"{LEVEL_5_TRPO} --data.reward_scale 5 --model.max_kl 0.003",
            "dqn": f"{LEVEL_5_DQN} --data.reward_scale 5",
            "dqn_2": f"{SLOW_TARGET_DQN} --model.epsilon_end 0.1 --model.n_step 10",
            "dqn_3": f"{SLOW_TARGET_DQN} --model.learning_rate 1e-3 --model.n_step 3",
        },
        (20,),
    ),
    "pong": Study(
        {"one_frame": "arm_pong_quick --data.frame_stack 1 --total_steps 1536000"}, (2, 3)
    ),
    "steady": Study({"dqn": "dqn"}, (3, 4, 5, 6, 7)),
    "steady_a2c": Study({"a2c": "a2c"}, (8, 9, 10, 11, 12)),
    "units": Study(
        {
            f"{config}_{scale}": in_units(config, scale)
            for scale in ("1e6", "1e-6")
            for config in (*DISCRETE, "carm", "sac")
        },
        (3,),
    ),
    "cue": Study(
        {
            f"{config}_{memory}": f"{config} {CUE} --model.memory {memory} --total_steps {steps}"
            for pair, steps in CUE_PAIRS.items()
            for config, memory in [pair.split()]
        },
        (3,),
    ),
    "ablation": Study(
        {
            f"{task}_{part}": f"default --data.env {task} --total_steps 3e5 {FINAL_ONLY} {keys}"
            for task, parts in WITHOUT.items()
            for part, keys in {"whole": "", **parts}.items()
        },
        (31,),
    ),
    "bonus": Study(
        {
            f"{task}_{config}_{has_bonus}": f"{config} --data.env {task} {FINAL_ONLY}"
            f" --model.exploration_bonus {has_bonus}"
            for task in ("MountainCar-v0", "Acrobot-v1")
            for config in ("arm", "dqn", "ppo")
            for has_bonus in ("false", "true")
        },
        (3,),
    ),
    "forgetful_arm_memory": Study(
        {
            "corridor": f"arm_memory {CORRIDOR} --model.memory null --model.tally false"
            f" --data.action_history 0 --total_steps 2e5 {FINAL_ONLY} --evaluation.episodes 500"
        },
        (3,),
    ),
    "extensions": Study(
        {"armpg": f"armpg {CORRIDOR}", "carm": "carm"},
    ),
    "taxi": Study({"masked": TAXI, "unmasked": f"{TAXI} --data.action_masks false"}),
    "privileged": Study(
        {
            f"{task}_{name}": f"default --total_steps 3e5 {keys}"
            for task in ("NoisyPositionOnlyCartPoleMedium", "MineSweeperEasy")
            for name, keys in [
                ("plain", f"--data.env popgym-{task}-v0"),
                ("state", f"{MARKOVIAN} {task}"),
            ]
        }
    ),
    "sac": Study(
        {
            "pendulum": "sac --total_steps 2e4",
            "no_velocity": f"sac {NO_VELOCITY} {REWARDED_GRU}",
            "no_angle": f"sac {NO_ANGLE} {REWARDED_GRU}",
            "no_velocity_control": f"sac {NO_VELOCITY} {FORGETFUL}",
            "no_angle_control": f"sac {NO_ANGLE} {FORGETFUL}",
        },
        (6, 7, 8),
    ),
    "cheetah": Study(
        {
            "sac": f"sac {CHEETAH} {REWARDED_GRU} --evaluation.every_steps 5e4",
            "default": f"default {CHEETAH} --evaluation.deterministic true",
            "ppo": f"ppo {CHEETAH} --model.memory GRU --model.memory.size 64"
            " --data.action_history 1 --evaluation.deterministic true",
        }
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=STUDIES, metavar="NAME")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", help="by default, the study's own")
    parser.add_argument("--only", default="", help="the runs that have this in their name")
    settings = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    for name in settings.names:
        for seed in settings.seeds or STUDIES[name].seeds:
            for run, line in STUDIES[name].runs.items():
                if settings.only in run:
                    config, *keys = shlex.split(f"{line} --seed_everything {seed}")
                    found = train_once(settings.out / name / run / f"seed_{seed}", config, keys)
                    wins = "" if found.success_rate is None else f", wins {found.success_rate:.1%}"
                    course = " ".join(f"{x:.4g}" for x in found.evaluations.values())
                    figures = f"{found.final:.4g}{wins} ({course}), {found.minutes:.1f} min"
                    print(f"{name}, {run}, seed {seed}: {figures}", flush=True)


if __name__ == "__main__":
    main()
