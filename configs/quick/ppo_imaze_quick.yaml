# PPO with a memory on the I-Maze, from one frame: minutes on one core. Every value here is ours.
extends: ppo.yaml
total_steps: 1228800

model:
  memory: {class_path: pomdp_rl.networks.LSTM, size: 64}
  encoder: {class_path: pomdp_rl.networks.Convolutional, filters: [16], kernels: [4], strides: [4]}
  centre_pixels: true
  hidden_sizes: [64]
  shared_trunk: true
  learning_rate: 4.0e-3
  gamma: 0.99
  rollout_steps: 64
  sequence_length: 32
  epochs: 4
  entropy_weight: 0.1
  normalise_observations: false
  normalise_values: false

data:
  env: pomdp_rl/IMaze-v0
  env_kwargs:
    size: 16
    length: [3, 5, 7, 9]           # the paper's, and a shorter one
    random_pose: true              # or it sets off without a look, and never learns what the tile means
  num_envs: 128
  batch_size: 1024
  steps_per_round: 16384

evaluation:
  every_steps: null
