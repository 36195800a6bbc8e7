# Double DQN on ViZDoom's HealthGathering, with the ARM paper's settings.
extends: dqn_my_way_home.yaml

model:
  adam_betas: [0.95, 0.999]        # §6.1.2

data:
  env: pomdp_rl/HealthGathering-v0  # §4.2
  reward_scale: 0.01               # §6.1.2
