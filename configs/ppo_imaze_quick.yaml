# PPO with a memory on the I-Maze, from one frame: minutes on one core. Every value here is ours.
extends: ppo.yaml
total_steps: 409600

model:
  memory: {class_path: pomdp_rl.networks.LSTM, size: 64}
  encoder: {class_path: pomdp_rl.networks.Convolutional, filters: [16], kernels: [8], strides: [8]}
  centre_pixels: true
  hidden_sizes: [64]
  shared_trunk: true
  learning_rate: 2.0e-3
  gamma: 0.99
  rollout_steps: 64
  sequence_length: 32
  epochs: 3
  entropy_weight: 0.1
  normalise_observations: false
  normalise_values: false

data:
  env: pomdp_rl/IMaze-v0
  num_envs: 64
  batch_size: 512
  steps_per_round: 16384

evaluation:
  every_steps: null
