# A2C for your own environment: add --data.env ID.
# Every value here is ours.
extends: ppo.yaml

model:
  class_path: pomdp_rl.algorithms.A2C
  gamma: 0.98
  gae_lambda: 1.0                  # n-step returns
  learning_rate: 2.0e-3
  learning_rate_decay_fraction: 0.5
  rollout_steps: 16                # of each environment
  entropy_weight: 0.0
  hidden_sizes: [64, 64]
  memory: null
  normalise_advantages: true
  normalise_observations: true
  normalise_values: true
