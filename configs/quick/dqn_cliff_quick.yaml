# DQN (four frames) on Cliff Walking, with our settings: minutes on two cores.
extends: simple_dqn_cliff_quick.yaml

data:
  frame_stack: 4
  frame_padding: zeros
