# Off-policy ARM on ViZDoom's MyWayHome, with the paper's settings.
extends: arm_my_way_home.yaml

model:
  cache_steps: 25000               # §6.1.2, "replay cache sample size"
  importance_clip: 1.0             # §6.1.2, c in Eq. 24

data:
  num_envs: 3                      # ours: 521 steps of each in a round
  num_workers: 3                   # ours
  steps_per_round: 1563            # §6.1.2, "sampling batch size"
  updates_per_round: 400           # §6.1.2
  first_round_updates: null        # §6.1.2, the same as the rest
