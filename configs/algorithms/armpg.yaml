# The ARM-like policy gradient, our extension, for your own environment: add --data.env ID.
# Every value here is ours.
extends: arm.yaml

model:
  class_path: pomdp_rl.algorithms.ARMPolicyGradient
  gamma: 0.99
  learning_rate: 1.0e-3
  learning_rate_decay_fraction: 0.5
  td_lambda: 0.9
  shared_trunk: true
  advantage_head: true
  hidden_sizes: [64, 64]
  memory: null
  normalise_observations: true
  normalise_values: true
  floor: 0.01
  policy_weight: 0.1
  epsilon_start: 0.2
  epsilon_end: 0.02
  epsilon_steps: 100000

data:
  steps_per_round: 4096
  updates_per_round: 48
