# Bayesian DQN, with Thompson sampling, for your own environment: add --data.env ID.
# Every value here is ours.
extends: dqn.yaml

model:
  class_path: pomdp_rl.algorithms.BDQN
  gamma: 0.99
  learning_rate: 1.0e-3
  learning_rate_decay_fraction: 0.7
  n_step: 5
  dueling: true
  memory: null
  sequence_length: 16              # with a memory
  normalise_observations: true
  normalise_values: true
  hidden_sizes: [64, 64]
  tau: 0.02
  replay_steps: 100000
  steps_per_update: 16
  warmup_steps: 2000
  prior_variance: 0.1
  noise_variance: 1.0
  thompson_steps: 1000
  refit_steps: 2000
  refit_samples: 5000
