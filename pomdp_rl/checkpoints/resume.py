"""What ``last.ckpt`` holds beyond networks, optimiser, callbacks and clock, and its way back in."""

import json
import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from pomdp_rl.checkpoints.replay_files import FOLDER, ReplayFiles
from pomdp_rl.core.clock import StepClock
from pomdp_rl.core.storable import revived, storable
from pomdp_rl.data.playing import SavedPlay
from pomdp_rl.data.streams.base import Round
from pomdp_rl.envs.minecraft.malmo.instances import CONNECTION_KEYS
from pomdp_rl.envs.vector.batch import Episode

if TYPE_CHECKING:
    from pomdp_rl.data.datamodule import EnvDataModule

KEY = "resume"  # in the data module's part of a checkpoint

log = logging.getLogger(__name__)


def resume_state(data: "EnvDataModule", files: ReplayFiles | None) -> dict[str, Any]:
    """Every rank must ask, and the first gets it all. With no ``files`` it has no replay."""
    names: dict[int, str] | None = None
    unlogged = data.round_episodes[data.round.logged_episodes :] if data.round else []
    own = {
        "algorithm": storable(data.algorithm.snapshot(weights=False)),
        "round": data.round and storable(data.round.state_dict()),
    }
    if not data.ranks.is_first and data.round:
        own["round"]["mark"].get("algorithm", {}).pop("weights", None)  # they are the first's
    if (playing := data.playing) and files:
        names, newest = files.write(playing.replay)
        own |= {"play": storable(playing.state_dict()), "newest": newest}
    return {
        "settings": _settings(data),
        "num_workers": data.num_workers,
        "replay_since": data.replay_since,
        "replay_files": names,
        "round_episodes": [tuple(episode) for episode in unlogged],
        "ranks": data.ranks.to_first(own),
    }


def the_task_alone(settings: dict[str, Any]) -> dict[str, Any]:
    """Equal for one task, in whichever copy of Minecraft, and with tuples or lists."""
    keywords = {key: x for key, x in settings["env_kwargs"].items() if key not in CONNECTION_KEYS}
    task = settings | {"env_kwargs": keywords} if "pomdp_rl/" in settings["env"] else settings
    return json.loads(json.dumps(task))


def open_round(state: dict[str, Any] | None) -> dict[str, Any] | None:
    return state["ranks"][0]["round"] if state else None


class Resume:
    """Takes a data module back to a checkpoint, in the stages in which Lightning starts a run.

    A round that was under way starts again with the clock as it then was, so that its stream and
    every ``on_train_epoch_start`` see what they first saw. ``reenter_round`` does the rest.
    """

    def __init__(
        self, data: "EnvDataModule", clock: StepClock, state: dict[str, Any] | None
    ) -> None:
        self.clock = clock
        self.round: Round | None = None
        self.play: SavedPlay | None = None
        self.files: ReplayFiles | None = None
        self._data, self._state = data, state
        if saved := open_round(state):
            # The last round may be a short one, and must stay so if the run is made longer.
            total_steps = min(saved["start"]["total_steps"], clock.total_steps)
            self.round = Round(StepClock(**saved["start"] | {"total_steps": total_steps}))

    @property
    def starting_clock(self) -> StepClock:
        return replace(self.round.start if self.round else self.clock, **self.clock.limits)

    def open(self, checkpoint: Path) -> None:
        """Once the ranks are known, and the weights are back."""
        data, state = self._data, self._state
        reason = self._obstacle(checkpoint)
        if reason and self.clock.env_steps and data.ranks.is_first:
            log.warning("Episodes, random streams and any replay start afresh: %s.", reason)
        if state and state["settings"] == _settings(data):
            own = state["ranks"][data.ranks.rank]
            data.algorithm.restore_snapshot(revived(own["algorithm"]))
            if self.round and self.play:
                self.round.plan, self.round.mark = (
                    own["round"]["plan"],
                    revived(own["round"]["mark"]),
                )
                if first := state["ranks"][0]["round"]["mark"].get("algorithm"):
                    self.round.mark["algorithm"]["weights"] = first["weights"]
        if self.round:
            self._algorithm = data.algorithm.snapshot()

    def reenter_round(self) -> None:
        assert self._state
        data = self._data
        data.round, self.round = self.round, None
        vars(data.clock).update(vars(self.clock))
        data.algorithm.restore_snapshot(self._algorithm)
        data.round_episodes = [Episode(*episode) for episode in self._state["round_episodes"]]

    def take_play(self) -> SavedPlay | None:
        play, self.play = self.play, None  # or its files would stay mapped, and on the disk
        return play

    def _obstacle(self, checkpoint: Path) -> str | None:
        """Why play cannot go on from where it was. If it can, this finds what that takes."""
        data, state = self._data, self._state
        if not state:
            return "of a run's checkpoints, only a last.ckpt of format 3 or later holds them"
        if changed := [key for key, x in _settings(data).items() if state["settings"][key] != x]:
            return f"the checkpoint's are for another {' and '.join(changed)}"
        if state["replay_files"] is None:
            return "none are saved for A3C, or with checkpoint.replay off"
        files = ReplayFiles(checkpoint.parent, data.ranks, state["replay_files"])
        if (rows := files.read()) is None:
            return f"files are missing from {checkpoint.parent / FOLDER}"

        own = state["ranks"][data.ranks.rank]
        play = revived(own["play"])
        if play["collector"] is None or state["num_workers"] != data.num_workers:
            if data.ranks.is_first:
                cause = (
                    "data.num_workers changed" if play["collector"] else "their state is unknown"
                )
                log.warning("The environments restart their episodes, since %s.", cause)
            play["collector"] = None
        self.play, self.files = SavedPlay(play, [*rows, own["newest"]]), files
        data.replay_since = state["replay_since"]
        return None


def _settings(data: "EnvDataModule") -> dict[str, Any]:
    """Those under which stored steps and episodes keep their meaning."""
    spec = data.spec
    return {
        "number of ranks": data.ranks.count,
        "data.num_envs": data.num_envs,
        "seed": data.seed,
        "task": the_task_alone(data.task_settings),
        "reward": [data.reward_scale, data.reward_sign, data.terminal_on_life_loss],
        "view": [[*spec.frame_shape], spec.frame_stack, spec.action_history],
        "kind of agent": _recorded_shapes(data),
    }


def _recorded_shapes(data: "EnvDataModule") -> dict[str, list[int]]:
    """Of what the actor stores with each step."""
    spec, algorithm = data.spec, data.algorithm
    actor = algorithm.make_actor(1, 0, explore=True)
    blank = torch.from_numpy(np.zeros((1, *spec.frame_shape), spec.frame_dtype))
    with torch.random.fork_rng(devices=[]):
        return {key: [*x.shape] for key, x in actor(blank, torch.tensor([True])).items()}
