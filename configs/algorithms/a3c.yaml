# A3C for your own environment: add --data.env ID.
# Every value here is ours.
extends: ppo.yaml

model:
  class_path: pomdp_rl.algorithms.A3C
  gamma: 0.99
  gae_lambda: 1.0                  # n-step returns
  learning_rate: 1.0e-3
  adam_betas: [0.5, 0.99]          # see a2c.yaml
  learning_rate_decay_fraction: 0.7
  rollout_steps: 16                # of each environment
  entropy_weight: 0.0
  hidden_sizes: [64, 64]
  memory: null
  normalise_observations: true
  normalise_values: true
  normalise_advantages: false      # see a2c.yaml
  max_grad_norm: null

data:
  num_workers: 2                   # best as many as there are cores; it must divide num_envs
