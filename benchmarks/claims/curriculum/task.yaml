# What every method gets: the paper's fast schedule, with the quick preset's inputs.
total_steps: 312500

data:
  env: pomdp_rl/Curriculum-v0
  env_kwargs: {size: 24}
  num_envs: 64
  frame_stack: 2
  action_history: 8
  batch_size: 128
  steps_per_round: 4096

model:
  gamma: 0.99
  centre_pixels: true
  encoder: {class_path: pomdp_rl.networks.Convolutional, filters: [16], kernels: [4], strides: [4]}
  hidden_sizes: [256]

curriculum:
  levels: [{level: 1}, {level: 2}, {level: 3}, {level: 4}, {level: 5}]
  steps_per_level: 62500

evaluation: {episodes: 100, videos: false}
checkpoint: {replay: false}
