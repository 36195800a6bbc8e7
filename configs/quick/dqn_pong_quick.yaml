# Double DQN on Pong, with our settings: ARM's inputs, network, steps and count of updates.
extends: arm_pong_quick.yaml

model:
  class_path: pomdp_rl.algorithms.DQN
  gamma: 0.97
  learning_rate: 5.0e-4
  learning_rate_decay_fraction: 0.4
  n_step: 5
  double: true
  normalise_pixels: true
  encoder:
    class_path: pomdp_rl.networks.Convolutional
    filters: [16, 32]
    kernels: [6, 3]
    strides: [3, 2]
  hidden_sizes: [256]
  memory: null
  target_update_steps: 2048
  steps_per_update: 42.67          # 48 for every 2,048 steps
  collect_steps: 256
  warmup_steps: 4096
  replay_steps: 100000
  epsilon_start: 1.0
  epsilon_end: 0.01
  epsilon_steps: 50000

data:
  updates_per_round: null
