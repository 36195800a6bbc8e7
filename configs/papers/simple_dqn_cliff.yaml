# Simple DQN (one frame) on Cliff Walking, with the paper's settings.
extends: simple_dqn_basic.yaml
total_steps: 1750000               # ours: the most that 25,000 episodes can take

model:
  epsilon_steps: 100000            # Table 3

data:
  env: pomdp_rl/CliffWalking-v0    # §4.2, played by our simulator
  total_episodes: 25000            # §4.3.2

measurements:
  milestones: [10000, 20000, 25000]  # §4.3.2, in episodes
