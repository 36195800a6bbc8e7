# DQN (four frames) on Cliff Walking, with the paper's settings.
extends: simple_dqn_cliff.yaml

model:
  replay_episodes: 5000            # Table 3
  replay_steps: 350000             # ours: the most that those can take

data:
  frame_stack: 4                   # §4.1
  frame_padding: zeros             # §4.3.1
