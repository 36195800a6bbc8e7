# A2C for your own environment: add --data.env ID.
# Every value here is ours.
extends: ppo.yaml

model:
  class_path: pomdp_rl.algorithms.A2C
  gamma: 0.99
  gae_lambda: 1.0                  # n-step returns
  learning_rate: 1.0e-3
  adam_betas: [0.5, 0.99]          # with more momentum, a solved policy overshoots and collapses
  learning_rate_decay_fraction: 0.7
  rollout_steps: 16                # of each environment
  entropy_weight: 0.0
  hidden_sizes: [64, 64]
  memory: null
  normalise_observations: true
  normalise_values: true
  # Once a task is solved, advantages are noise. Either of these would give that noise as much
  # weight as the early signal had, and the policy would wander off.
  normalise_advantages: false
  max_grad_norm: null
