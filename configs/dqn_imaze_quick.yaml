# DQN with a memory on the I-Maze, from one frame: minutes on one core. Every value here is ours.
extends: dqn.yaml
total_steps: 256000

model:
  memory: {class_path: pomdp_rl.networks.LSTM, size: 64}
  encoder: {class_path: pomdp_rl.networks.Convolutional, filters: [16], kernels: [8], strides: [8]}
  centre_pixels: true
  hidden_sizes: [64]
  gamma: 0.97
  learning_rate: 1.0e-3
  learning_rate_decay_fraction: 0.3
  n_step: 2
  tau: 0.05
  sequence_length: 25
  burn_in: 25
  replay_steps: 200000
  steps_per_update: 64
  warmup_steps: 6400
  epsilon_end: 0.2
  epsilon_steps: 100000

data:
  env: pomdp_rl/IMaze-v0
  num_envs: 64
  reward_scale: 1.0
  batch_size: 16                   # sequences
  steps_per_round: 12800

evaluation:
  every_steps: null
