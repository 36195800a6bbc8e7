"""Networks: an encoder of frames, then dense layers."""

from pomdp_rl.networks.encoders import Convolutional, Encoder, Flat

__all__ = ["Convolutional", "Encoder", "Flat"]
