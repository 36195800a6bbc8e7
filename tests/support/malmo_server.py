"""The game's side of the MalmoEnv protocol, on loopback, with the simulator for a world.

As in the game, ticks pass whether or not a client speaks, and a Step returns the frame and reward
from before its command. It writes as Java's ``DataOutputStream`` does, a byte of the length at a
time and without TCP_NODELAY. It shares no protocol code with the package.
"""

import socket
import struct
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import replace

import numpy as np
from lxml import etree

from pomdp_rl.envs.minecraft.missions.description import Command
from pomdp_rl.envs.minecraft.missions.nodes import Node
from pomdp_rl.envs.minecraft.missions.parser import describe
from pomdp_rl.envs.minecraft.voxel.simulator import Simulator

NS = "{http://ProjectMalmo.microsoft.com}"
BUSY_AFTER_A_MISSION = 2  # replies


class Game:
    """One mission, a tick at a time."""

    def __init__(self, element):
        mission = describe(Node(element, "MissionInit"))
        self.tick_seconds = int(element.findtext(f".//{NS}MsPerTick", "50")) / 1000
        self._height = int(element.findtext(f".//{NS}Height"))
        assert int(element.findtext(f".//{NS}Width")) % 4 == 0
        self._command_reward = mission.command_reward
        # Turning follows the wall clock.
        speed = mission.turn_degrees_per_second * self.tick_seconds / 0.05
        mission = replace(mission, turn_degrees_per_second=speed)
        is_grid = mission.movement == "grid"
        stops = [Command(x.verb, 0) for x in mission.commands if not is_grid]
        self._commands = [Command("look" if is_grid else "crouch", 0), *mission.commands, *stops]
        mission = replace(mission, commands=self._commands, command_reward=0, command_limit=None)
        self._world = Simulator([mission], 1, 8, "grid" if is_grid else "held")
        self._world._poses = self._world._poses[:, :1].copy()  # a step of one tick
        self._world.reset(0, 0, 0)
        self.queue, self.frame, self.reward, self.done = deque(), b"", 0.0, False
        self.wants_to_quit = False

    def tick(self):
        action = 0
        if self.queue:
            verb, value = self.queue.popleft().split()
            action = self._commands.index((verb, float(value)))
            self.reward += self._command_reward
        # What is drawn now shows the world before this tick's command.
        frame = self._world.picture(0, self._height)[::-1].tobytes()
        outcome = self._world.step(np.array([action]))
        self.reward += outcome.rewards[0]
        self.done = bool(outcome.terminated[0] or outcome.truncated[0] or self.wants_to_quit)
        self.frame = b"" if self.done else frame


class MalmoServer:
    """Set ``busy`` and ``empty_frames`` to counts of replies, and ``is_silent`` to hang.

    The next ``unbuildable`` missions are aborted as they start.
    """

    def __init__(self):
        self.busy = self.empty_frames = self.unbuildable = 0
        self.is_silent = False
        self.inits, self.commands, self.quits = [], [], 0
        self.game = None
        self._changed = threading.Condition()
        # The port stays bound while the server is dead, so that it can never be a stranger's.
        self._reserved = socket.socket()
        self._reserved.bind(("127.0.0.1", 0))
        self._reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, True)
        self.port = self._reserved.getsockname()[1]
        self.start()

    def start(self):
        listener = socket.create_server(("127.0.0.1", self.port), reuse_port=True)
        self._sockets = [listener]
        threading.Thread(target=self._accept, args=[listener], daemon=True).start()

    def kill(self):
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()
        self._end(self.game)

    def abort(self):
        """End the mission for a reason of the game's own, which pays nothing."""
        self._end(self.game)

    def let_pass(self, ticks):
        with self._changed:
            for _ in range(ticks):
                if not self.game.done:
                    self.game.tick()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self._reserved.close()

    def _accept(self, listener):
        with suppress(OSError):
            while True:
                client = listener.accept()[0]
                self._sockets.append(client)
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        def receive():
            (length,) = struct.unpack("!I", requests.read(4))
            return requests.read(length).decode()

        own = None
        with suppress(OSError, struct.error), client, client.makefile("rb") as requests:
            is_greeted = receive() == "<MalmoEnv0.37.0/>"
            while is_greeted:
                request, before = receive(), self.game
                with self._changed:
                    messages = self._answer(request, receive)
                own = self.game if self.game is not before else own
                for message in [] if self.is_silent else messages:
                    for byte in struct.pack("!I", len(message)):
                        client.sendall(bytes([byte]))
                    client.sendall(message)
        self._end(own)

    def _answer(self, request, receive):
        game = self.game
        if request.startswith("<MissionInit"):
            return [struct.pack("!i", self._init(request, receive())), b""]
        if request.startswith("<Step"):
            form, commands = int(request[5]), request[7:-9]
            turn_key = [receive().encode()] if form < 2 else []
            self._changed.wait_for(lambda: game.frame or game.done, 3)
            frame, game.frame = game.frame, b""
            if self.empty_frames:
                frame, self.empty_frames = b"", self.empty_frames - 1
            if frame and commands:
                game.queue.extend(commands.split("\n"))
                self.commands.append(commands)
            reward, game.reward = game.reward, 0.0
            info = [b""] if form in (0, 2) else []
            return [frame, struct.pack("!dbb", reward, game.done, bool(frame)), *info, *turn_key]
        if request == "<Peek/>":
            self._changed.wait_for(lambda: game.frame or game.done, 3)
            return [game.frame, bytes([game.done])]
        if request == "<Quit/>":
            self.quits += not (game.done or game.wants_to_quit)
            game.wants_to_quit = True
            return [struct.pack("!i", game.done)]
        if request.startswith("<Close>"):
            return [struct.pack("!i", 1)]
        raise OSError("An unknown request closes the socket.")

    def _init(self, request, token):
        root = etree.fromstring(request)
        assert root.get("PlatformVersion") == "0.37.0"
        assert token.split(":")[1::2] == ["0", "1"]
        if self.busy or (self.game and not self.game.done):
            self.busy = max(0, self.busy - 1)
            if self.game:
                self.game.wants_to_quit = True
            return 0
        self.inits.append(request)
        self.busy = BUSY_AFTER_A_MISSION
        self.game = Game(root.find(f"{NS}Mission"))
        self.game.done, self.unbuildable = self.unbuildable > 0, max(self.unbuildable - 1, 0)
        threading.Thread(target=self._run, args=[self.game], daemon=True).start()
        return 1

    def _run(self, game):
        while not game.done:
            time.sleep(game.tick_seconds)
            with self._changed:
                if not game.done:
                    game.tick()
                self._changed.notify_all()

    def _end(self, game):
        if game:
            with self._changed:
                game.done = True
                self._changed.notify_all()
