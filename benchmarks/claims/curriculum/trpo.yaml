# A rollout for each of ARM's rounds, and ARM's count of updates for the value network.
extends: task.yaml
model:
  class_path: pomdp_rl.algorithms.TRPO
  rollout_steps: 64
  gae_lambda: 0.95
  normalise_advantages: true
  learning_rate: 1.0e-3
  value_epochs: 4
