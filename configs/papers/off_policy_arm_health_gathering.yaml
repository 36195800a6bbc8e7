# Off-policy ARM on ViZDoom's HealthGathering, with the paper's settings.
extends: off_policy_arm_my_way_home.yaml

model:
  adam_betas: [0.95, 0.999]        # §6.1.2, which lowers the learning rate for on-policy ARM alone

data:
  env: pomdp_rl/HealthGathering-v0  # §4.2
  reward_scale: 0.01               # §6.1.2
