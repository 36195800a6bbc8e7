# DQN (four frames) on Basic, with the paper's settings.
extends: simple_dqn_basic.yaml

model:
  replay_episodes: 5000            # Table 3

data:
  frame_stack: 4                   # §4.1
  frame_padding: zeros             # §4.3.1
