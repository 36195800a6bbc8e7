"""Networks: an encoder of frames, then a memory if there is one, then a head."""

from pomdp_rl.networks.attention import DARQN, AttentionLSTM
from pomdp_rl.networks.encoders import Convolutional, Dense, Encoder, Flat
from pomdp_rl.networks.external import FRMQN, MQN, RMQN
from pomdp_rl.networks.linear_recurrent import LRU
from pomdp_rl.networks.memories import GRU, LSTM, Memory, MemoryLayer
from pomdp_rl.networks.network import Network
from pomdp_rl.networks.preprocessing import Preprocessing
from pomdp_rl.networks.transformer import GatedTransformer

__all__ = [
    "DARQN",
    "FRMQN",
    "GRU",
    "LRU",
    "LSTM",
    "MQN",
    "RMQN",
    "AttentionLSTM",
    "Convolutional",
    "Dense",
    "Encoder",
    "Flat",
    "GatedTransformer",
    "Memory",
    "MemoryLayer",
    "Network",
    "Preprocessing",
]
