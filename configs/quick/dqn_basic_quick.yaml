# DQN (four frames) on Basic, with our settings: minutes on two cores.
extends: simple_dqn_basic_quick.yaml

model:
  n_step: 4                        # one-step targets undervalue a way that loses sight of the gold

data:
  frame_stack: 4
  frame_padding: zeros
