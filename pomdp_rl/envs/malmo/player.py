"""Episodes in the real game, made of steps like the simulator's."""

import logging
import threading
import time
from collections import Counter
from itertools import count
from typing import NamedTuple

import numpy as np

from pomdp_rl.core.errors import UserError
from pomdp_rl.envs.malmo.instances import MalmoSettings
from pomdp_rl.envs.malmo.mission_init import MissionInit
from pomdp_rl.envs.malmo.session import Session
from pomdp_rl.envs.missions.description import Command, Mission, Quota, TimeReward
from pomdp_rl.envs.voxel.physics import TICKS_PER_STEP

MAX_LOSSES_IN_A_ROW = 5
LANDING_TICKS = 10  # a mission starts with a drop
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 0.05, 2.0

log = logging.getLogger(__name__)


class Result(NamedTuple):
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
        self.close()
        self._mission, self._verbs = mission, Counter[str]()
        self._init = MissionInit(mission, self._size, self._settings.ms_per_tick)
        deadline = time.monotonic() + self._settings.start_seconds
        for attempt in count():
            session = self._session = Session(self._settings, self._init)
            try:
                session.start(seed, deadline)
                session.wait(LANDING_TICKS)
                if session.is_over:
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
            self.losses = 0
            self.close()
        return result

    def stop(self) -> None:
        """From another thread: give up waiting for an instance."""
        self._stopped.set()

    def close(self, is_lost: bool = False) -> None:
        session, self._session = self._session, None
        if session:
            session.close(is_lost)

    def _look(self, session: Session) -> None:
        self.frame, self.view = session.observation(self._size), np.array(session.view())

    def _play(self, session: Session, command: Command) -> Result:
        mission = self._mission
        was_idle = time.monotonic() - session.heard_at > TICKS_PER_STEP * self._init.tick_seconds
        if is_taken := session.send(str(command)):
            self._verbs[command.verb] += 1
            session.wait(TICKS_PER_STEP)
            if mission.movement == "continuous":
                session.send(f"{command.verb} 0")
        has_ended, quotas = session.is_over, self._quota_payments()
        if quotas:
            session.quit()
        pay = session.take_reward()
        reward = pay + mission.command_reward * is_taken + sum(quotas)
        reward += self._pay_for_time(is_taken, is_last=has_ended or bool(quotas))
        if not has_ended:
            return Result(reward, any(quotas), bool(quotas) and not any(quotas))

        # The game never says why a mission ended, so that is read from its pay and its age.
        if self._timed_out(session, pay) and not any(quotas):
            assert mission.tick_limit
            if was_idle and not is_taken:  # the agent is not to blame
                return Result(reward - mission.tick_limit.reward, truncated=True)
            return Result(reward, bool(mission.tick_limit.reward), not mission.tick_limit.reward)
        return Result(reward, terminated=True, success=pay > 0)

    def _pay_for_time(self, has_stepped: bool, is_last: bool) -> float:
        now, pay = TICKS_PER_STEP * self._verbs.total(), 0.0
        ticks = range(now, now - TICKS_PER_STEP * has_stepped, -1)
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

    def _timed_out(self, session: Session, pay: float) -> bool:
        """Its time may be up, and no other ending's pay is nearer. Ticks run late, never early."""
        mission = self._mission
        if not (limit := mission.tick_limit):
            return False
        if time.monotonic() - session.started_at < limit.count * self._init.tick_seconds:
            return False
        others = [mission.death_reward, *(getattr(x, "reward", 0.0) for x in mission.rules)]
        return abs(pay - limit.reward) <= min(abs(pay - x) for x in others)


def _named(session: Session) -> str:
    return "{}:{}".format(*session.address)
