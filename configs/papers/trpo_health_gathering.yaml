# TRPO on ViZDoom's HealthGathering, with the ARM paper's settings.
extends: trpo_my_way_home.yaml

data:
  env: pomdp_rl/HealthGathering-v0  # §4.2
  reward_scale: 0.01               # §6.1.2
