# TRPO for your own environment: add --data.env ID.
# Every value here is ours.
extends: ppo.yaml

model:
  class_path: pomdp_rl.algorithms.TRPO
  gamma: 0.98
  gae_lambda: 0.9
  max_kl: 0.01
  cg_iterations: 10
  cg_damping: 0.1
  learning_rate: 2.0e-3            # of the value network
  value_epochs: 6
  rollout_steps: 64                # of each environment
  hidden_sizes: [64, 64]
  memory: null
  sequence_length: 16
  normalise_advantages: true
  normalise_observations: true
  normalise_values: true
