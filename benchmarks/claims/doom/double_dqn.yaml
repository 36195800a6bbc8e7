# The paper's DQN, with ARM's count of updates, and a new target for each of ARM's rounds.
extends: task.yaml
model:
  class_path: pomdp_rl.algorithms.DQN
  double: true
  target_update_steps: 4096
  steps_per_update: 32
  collect_steps: 256
  warmup_steps: 4096
  replay_steps: 50000
  epsilon_end: 0.01
  epsilon_steps: 25000
