"""The client's side of Malmo 0.37.0's MalmoEnv protocol. Every failure is an ``OSError``."""

import socket
import struct
from typing import Any, NamedTuple

VERSION = "0.37.0"
MAX_MESSAGE_BYTES = 1 << 26  # the largest video

Address = tuple[str, int]


class Reply(NamedTuple):
    """The game's answer to one step."""

    frame: bytes  # bottom row first; empty if there is no new one
    reward: float  # gathered before this request's command
    done: bool
    sent: bool  # whether the game took the command


class Connection:
    """A socket to one instance, whose closing also ends the mission that it started."""

    def __init__(self, address: Address, timeout: float) -> None:
        self._socket = socket.create_connection(address, timeout)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._replies = self._socket.makefile("rb")

    def greet(self) -> None:
        """Send the protocol's version, which must come first."""
        self._send(f"<MalmoEnv{VERSION}/>")

    def start(self, mission_init: str, token: str) -> bool:
        """Ask for a mission, and say whether the game is starting it."""
        self._send(mission_init, f"{token}:1")
        (is_starting,), _turn_key = self._numbers("!i"), self._receive()
        return is_starting == 1

    def step(self, command: str = "") -> Reply:
        """Send a command, or only listen if it is empty, and wait for a frame."""
        # Form 3 has no turn key and no JSON, for which the game would wait. It needs the space.
        self._send(f"<Step3>{command}</Step3 >")
        return Reply(self._receive(), *self._numbers("!d??"))

    def quit(self) -> bool:
        """Asks the mission to end, and says whether it has."""
        self._send("<Quit/>")
        return self._numbers("!i") == (1,)

    def forget(self, token: str) -> None:
        """Have the game drop its record of a mission's token."""
        self._send(f"<Close>{token}</Close>")
        self._receive()

    def close(self) -> None:
        """Close the socket."""
        self._replies.close()
        self._socket.close()

    def _send(self, *messages: str) -> None:
        encoded = (message.encode() for message in messages)
        self._socket.sendall(b"".join(struct.pack("!I", len(x)) + x for x in encoded))
        # The game writes a reply in pieces, and holds the rest until the first is acknowledged,
        # which the system would put off for 40 ms. Each send undoes this option.
        if hasattr(socket, "TCP_QUICKACK"):
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, True)

    def _numbers(self, layout: str) -> tuple[Any, ...]:
        if len(message := self._receive()) != struct.calcsize(layout):
            raise ConnectionError("its reply is not MalmoEnv's")
        return struct.unpack(layout, message)

    def _receive(self) -> bytes:
        if (length := int.from_bytes(self._read(4))) > MAX_MESSAGE_BYTES:
            raise ConnectionError("its reply is not MalmoEnv's")
        return self._read(length)

    def _read(self, count: int) -> bytes:
        if len(contents := self._replies.read(count)) < count:
            raise ConnectionError("it closed the connection")
        return contents
