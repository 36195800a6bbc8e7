# ARM on ViZDoom's HealthGathering, with the paper's settings.
extends: arm_my_way_home.yaml

model:
  adam_betas: [0.95, 0.999]        # §6.1.2
  late_learning_rate: 2.5e-6       # §6.1.2, "annealed", read as one drop
  late_learning_rate_steps: 500000  # §6.1.2

data:
  env: pomdp_rl/HealthGathering-v0  # §4.2
  reward_scale: 0.01               # §6.1.2
