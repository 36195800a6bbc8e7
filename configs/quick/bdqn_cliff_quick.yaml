# Bayesian DQN on Cliff Walking: simple_dqn_cliff_quick.yaml's steps and updates, on smaller frames,
# with Thompson sampling in place of epsilon. Every value here is ours.
extends: simple_dqn_cliff_quick.yaml

model:
  class_path: pomdp_rl.algorithms.BDQN
  gamma: 0.9
  learning_rate: 1.0e-3
  learning_rate_decay_fraction: 0.5
  centre_pixels: true
  encoder: {class_path: pomdp_rl.networks.Convolutional, filters: [16], kernels: [4], strides: [4]}
  hidden_sizes: [128]
  memory: null
  tau: 0.05
  replay_steps: ${total_steps}
  steps_per_update: 16
  warmup_steps: 4000
  prior_variance: 1.0
  noise_variance: 0.1
  thompson_steps: 640
  refit_steps: 3200
  refit_samples: 10000

data:
  env_kwargs: {size: 20}
