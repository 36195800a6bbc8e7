"""Networks: an encoder of frames, then a memory if there is one, then a head."""

from pomdp_rl.networks.encoders import Convolutional, Dense, Encoder, Flat
from pomdp_rl.networks.memories import LSTM, Memory, MemoryLayer
from pomdp_rl.networks.network import Network
from pomdp_rl.networks.preprocessing import Preprocessing

__all__ = [
    "LSTM",
    "Convolutional",
    "Dense",
    "Encoder",
    "Flat",
    "Memory",
    "MemoryLayer",
    "Network",
    "Preprocessing",
]
