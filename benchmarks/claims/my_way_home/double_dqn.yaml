# ARM's inputs, network, returns and count of updates.
extends: arm.yaml
model:
  class_path: pomdp_rl.algorithms.DQN
  gamma: 0.99
  learning_rate: 5.0e-4
  learning_rate_decay_fraction: 0.3
  centre_pixels: true
  encoder: {class_path: pomdp_rl.networks.Convolutional, filters: [16, 16], kernels: [4, 3], strides: [2, 2]}
  hidden_sizes: [128]
  n_step: 20
  double: true
  target_update_steps: 2048
  steps_per_update: 32
  collect_steps: 256
  warmup_steps: 8192
  replay_steps: 200000
  epsilon_end: 0.05
  epsilon_steps: 200000
data: {updates_per_round: null}
