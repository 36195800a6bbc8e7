"""Episodes in the real game, made of steps like the simulator's."""

import logging
import threading
import time
from collections import Counter
from itertools import count
from typing import NamedTuple

import numpy as np

from pomdp_rl.core.errors import UserError
from pomdp_rl.envs.minecraft.malmo.endings import Ending
from pomdp_rl.envs.minecraft.malmo.instances import MalmoSettings
from pomdp_rl.envs.minecraft.malmo.mission_init import MissionInit
from pomdp_rl.envs.minecraft.malmo.session import Session
from pomdp_rl.envs.minecraft.missions.description import Command, Mission, Quota, TimeReward
from pomdp_rl.envs.minecraft.voxel.physics import TICKS_PER_STEP

MAX_LOSSES_IN_A_ROW = 5
LANDING_TICKS = 10  # a mission starts with a drop
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 0.05, 2.0

log = logging.getLogger(__name__)


class Result(NamedTuple):
    """What one step of one game pays, and whether it ends the episode."""

    reward: float
    terminated: bool = False
    truncated: bool = False
    success: bool = False


class Player:
    """Plays one episode at a time, on whichever instance is free."""

    def __init__(self, settings: MalmoSettings, size: int) -> None:
        self.frame = self.view = np.zeros((size, size, 3), np.uint8)
        self._settings, self._size = settings, size
        self._session: Session | None = None
        self.losses = 0  # of episodes, in a row
        self._stopped = threading.Event()

    def reset(self, mission: Mission, seed: int) -> None:
        """Start a mission, trying the instances in turn until ``start_seconds`` have passed."""
        self.close()
        self._mission, self._verbs, self._ticks = mission, Counter[str](), 0
        self._init = MissionInit(mission, self._size, self._settings.ms_per_tick)
        deadline = time.monotonic() + self._settings.start_seconds
        for attempt in count():
            session = self._session = Session(self._settings, self._init)
            try:
                session.start(seed, deadline)
                session.wait(LANDING_TICKS)
                if session.is_over:
                    seed += 1  # the game aborts on a layout that it cannot build
                    raise ConnectionError("the mission ends as soon as it starts")
                self._look(session)
                return
            except OSError as error:
                self.close(is_lost=True)
                if time.monotonic() >= deadline:
                    raise UserError(
                        f"Minecraft at {_named(session)} started no mission in "
                        f"{self._settings.start_seconds:g} s: {error}. Start it with "
                        "launchClient.sh -port PORT -env, or check data.env_kwargs.instances."
                    ) from error
                if not attempt:
                    log.warning("Waiting for Minecraft at %s: %s.", _named(session), error)
            if self._stopped.wait(min(FIRST_RETRY_SECONDS * (attempt + 1), LONGEST_RETRY_SECONDS)):
                return

    def step(self, command: Command) -> Result:
        """Play one command, truncating the episode if its instance is lost."""
        if (session := self._session) is None:
            raise RuntimeError("The episode is over, and needs a reset.")
        try:
            result = self._play(session, command)
        except OSError as error:
            self.close(is_lost=True)
            self.losses += 1
            if self.losses >= MAX_LOSSES_IN_A_ROW:
                raise UserError(
                    f"Minecraft at {_named(session)} was lost in {self.losses} episodes in a "
                    f"row: {error}."
                ) from error
            log.warning(
                "Minecraft at %s is lost, so its episode is cut: %s.", _named(session), error
            )
            return Result(session.take_reward(), truncated=True)
        self._look(session)
        if result.terminated or result.truncated:
            self.close()
        return result

    def stop(self) -> None:
        """From another thread: give up waiting for an instance."""
        self._stopped.set()

    def close(self, is_lost: bool = False) -> None:
        """End any mission, and give back its instance."""
        session, self._session = self._session, None
        if session:
            self.losses = self.losses if is_lost else 0
            session.close(is_lost)

    def _look(self, session: Session) -> None:
        self.frame, self.view = session.observation(self._size), np.array(session.view())

    def _play(self, session: Session, command: Command) -> Result:
        mission, began = self._mission, self._ticks
        last_tick = max(mission.tick_limit.count, 1) if mission.tick_limit else None
        if is_taken := session.send(str(command)):
            self._verbs[command.verb] += 1
            self._ticks = min(began + TICKS_PER_STEP, last_tick or began + TICKS_PER_STEP)
            session.wait(self._ticks - began)
            if mission.movement == "continuous":
                session.send(f"{command.verb} 0")
        ending, limits = session.ending, self._quota_payments()
        if ending is Ending.ABORT:
            raise ConnectionError("it aborted the mission")
        if mission.tick_limit and self._ticks == last_tick and not ending:
            limits.append(mission.tick_limit.reward)
        if limits:
            session.quit()
        pay = session.take_reward()
        reward = pay + mission.command_reward * is_taken + sum(limits)
        reward += self._pay_for_time(began, is_last=bool(ending or limits))
        if ending:
            return Result(reward, terminated=True, success=ending is Ending.GOAL or pay > 0)
        return Result(reward, any(limits), bool(limits) and not any(limits))

    def _pay_for_time(self, began: int, is_last: bool) -> float:
        now, pay = self._ticks, 0.0
        ticks = range(began + 1, now + 1)
        for rule in self._mission.further_rules:
            if isinstance(rule, TimeReward) and rule.density == "PER_TICK":
                pay += rule.delta * len(ticks)
            elif isinstance(rule, TimeReward):
                paid_at = [now] * is_last if rule.density == "MISSION_END" else ticks
                pay += sum(rule.initial + rule.delta * tick for tick in paid_at)
        return pay

    def _quota_payments(self) -> list[float]:
        """One for each limit on commands that is used up."""
        mission, verbs = self._mission, self._verbs
        quotas = [x for x in mission.further_rules if isinstance(x, Quota)]
        payments = [x.reward for x in quotas if sum(verbs[verb] for verb in x.verbs) >= x.count]
        if (limit := mission.command_limit) and verbs.total() >= limit.count:
            payments.append(limit.reward)
        return payments


def _named(session: Session) -> str:
    return "{}:{}".format(*session.address)
