# ARM's inputs and network, with the paper's rollouts, entropy bonus and clipping.
extends: arm.yaml
model:
  class_path: pomdp_rl.algorithms.A2C
  gamma: 0.99
  learning_rate: 5.0e-4
  learning_rate_decay_fraction: 0.3
  centre_pixels: true
  encoder: {class_path: pomdp_rl.networks.Convolutional, filters: [16, 16], kernels: [4, 3], strides: [2, 2]}
  hidden_sizes: [128]
  rollout_steps: 40
  gae_lambda: 1.0
  entropy_weight: 0.01
  max_grad_norm: 0.5
  shared_trunk: true
data: {updates_per_round: null}
