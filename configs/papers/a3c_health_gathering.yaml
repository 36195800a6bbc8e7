# A3C on ViZDoom's HealthGathering, with the ARM paper's settings.
extends: a3c_my_way_home.yaml

model:
  adam_betas: [0.95, 0.999]        # §6.1.2
  rollout_steps: 20                # §6.1.2, n

data:
  env: pomdp_rl/HealthGathering-v0  # §4.2
  reward_scale: 0.01               # §6.1.2
