# Simple DQN (one frame) on Basic, with our settings: minutes on two cores.
# It keeps the paper's inputs. Every value here is ours, and departs from the paper's config.
extends: simple_dqn_basic.yaml
total_steps: 128000

model:
  gamma: 0.9                       # a wasted step costs more, so the shortest way stands out
  learning_rate: 1.0e-3
  learning_rate_decay_fraction: 0.5
  centre_pixels: true
  encoder:
    filters: [16]
    kernels: [10]
    strides: [10]
  hidden_sizes: [128]
  tau: 0.02
  replay_steps: 50000
  steps_per_update: 16
  warmup_steps: 4000
  epsilon_steps: 60000

data:
  total_episodes: null
  num_envs: 64
  batch_size: 64
  steps_per_round: 3200

measurements:
  milestones: []

evaluation:
  every_steps: 64000
  episodes: 300
