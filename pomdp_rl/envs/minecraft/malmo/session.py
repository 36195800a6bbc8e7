"""One mission on one instance, which runs on whether or not it is spoken to."""

import time
import uuid
from contextlib import suppress

import numpy as np
from PIL import Image

from pomdp_rl.envs.minecraft.malmo import instances
from pomdp_rl.envs.minecraft.malmo.endings import Ending
from pomdp_rl.envs.minecraft.malmo.mission_init import MissionInit
from pomdp_rl.envs.minecraft.malmo.protocol import Connection

# A command runs in the tick after it is taken, and the frame then being drawn does not show it.
FRAMES_TO_SHOW = 3


class Session:
    """One mission on a borrowed instance, which raises ``OSError`` if that is lost."""

    def __init__(self, settings: instances.MalmoSettings, init: MissionInit) -> None:
        self.address = instances.borrow(settings)
        self.ending: Ending | None = None
        self._settings, self._init, self._reward = settings, init, 0.0
        self._connection: Connection | None = None
        self._frame = b""
        self._experiment = uuid.uuid4().hex  # a token that the game knows would start nothing

    @property
    def is_over(self) -> bool:
        """Whether the mission has ended."""
        return self.ending is not None

    def start(self, seed: int, deadline: float) -> None:
        """Connect, start the mission, and wait for its first frame."""
        self._connection = Connection(self.address, self._settings.reply_seconds)
        self._connection.greet()
        text = self._init.text(self._experiment, seed)
        patience = min(deadline, time.monotonic() + self._settings.reply_seconds)
        while not self._connection.start(text, self._token):  # busy for some ticks after a mission
            if time.monotonic() > patience:
                raise ConnectionError("it is busy, or it refuses the mission; its log says which")
            time.sleep(self._init.tick_seconds)
        while not self._frame and not self.is_over:
            if time.monotonic() > deadline:  # building a world takes far longer than a reply
                raise TimeoutError(self._no_frame)
            self._ask("")

    def send(self, command: str) -> bool:
        """Send a command, and return False if the mission ended before the game took it."""
        deadline = time.monotonic() + self._settings.reply_seconds
        while not self.is_over:
            if self._ask(command):
                return True
            if time.monotonic() > deadline:
                raise TimeoutError("it takes no command")
        return False

    def wait(self, ticks: int) -> None:
        """Let this many ticks pass, and enough frames to show the last command."""
        until, frames = time.monotonic() + ticks * self._init.tick_seconds, 0
        deadline = until + self._settings.reply_seconds
        while not self.is_over and (frames < FRAMES_TO_SHOW or time.monotonic() < until):
            before = self._frame
            self._ask("")
            frames += self._frame is not before
            if frames < FRAMES_TO_SHOW and time.monotonic() > deadline:
                raise TimeoutError(self._no_frame)

    def quit(self) -> None:
        """End the mission, and collect what its end pays."""
        assert self._connection
        deadline = time.monotonic() + self._settings.reply_seconds
        while not self.is_over and not self._connection.quit():
            if time.monotonic() > deadline:
                raise TimeoutError("its mission does not end")
            time.sleep(self._init.tick_seconds)
        if not self.is_over:
            self._ask("")  # for what the end pays

    def take_reward(self) -> float:
        """The reward gathered since the last call."""
        reward, self._reward = self._reward, 0.0
        return reward

    def view(self) -> Image.Image:
        """The latest frame, top row first. A mission's last reply often has none."""
        size = self._init.width, self._init.height
        picture = Image.frombytes("RGB", size, self._frame)
        return picture.transpose(Image.Transpose.FLIP_TOP_BOTTOM)

    def observation(self, size: int) -> np.ndarray:
        """The latest frame, resized to ``size`` pixels a side."""
        return np.array(self.view().resize((size, size), Image.Resampling.BOX))

    def close(self, is_lost: bool = False) -> None:
        """End the mission, disconnect, and give back the instance."""
        try:
            if self._connection and not is_lost:
                with suppress(OSError):
                    self.quit()
                    self._connection.forget(self._token)
        finally:
            if self._connection:
                self._connection.close()
            instances.give_back(self.address, is_lost)

    @property
    def _token(self) -> str:
        return f"{self._experiment}:0:1"

    @property
    def _no_frame(self) -> str:
        return f"it sends no frame of {self._init.width} × {self._init.height} pixels"

    def _ask(self, command: str) -> bool:
        """Whether the game took the command."""
        assert self._connection
        reply = self._connection.step(command)
        self._reward += self._init.endings.without_marks(reply.reward)
        self.ending = self._init.endings.read(reply.reward) if reply.done else None
        if len(reply.frame) == 3 * self._init.width * self._init.height:
            self._frame = reply.frame
        elif not reply.done:
            time.sleep(self._init.tick_seconds)
        return reply.sent
