# Double fitted Q-iteration for your own environment: add --data.env ID.
# Every value here is ours.
extends: dqn.yaml
total_steps: 300000

model:
  class_path: pomdp_rl.algorithms.FQI
  gamma: 0.99
  learning_rate: 1.0e-3
  learning_rate_decay_fraction: 0.7
  n_step: 10
  double: true
  dueling: true
  memory: null
  normalise_observations: true
  normalise_values: true
  hidden_sizes: [64, 64]
  epsilon_start: 1.0
  epsilon_end: 0.5                 # each round is dropped, so each must show what failure is like
  epsilon_steps: 100000

data:
  updates_per_round: 100
