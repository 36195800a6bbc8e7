# DQN (four frames) on Basic, with our settings: minutes on two cores.
extends: simple_dqn_basic_quick.yaml

data:
  frame_stack: 4
  frame_padding: zeros
