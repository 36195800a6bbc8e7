# What every method gets: HealthGathering with the quick preset's inputs, and a third of its steps.
total_steps: 102400

data:
  env: pomdp_rl/HealthGathering-v0
  env_kwargs: {size: 44}
  num_envs: 16
  frame_stack: 2
  action_history: 2
  reward_scale: 0.01
  batch_size: 64
  steps_per_round: 4096

model:
  gamma: 0.98
  n_step: 5
  centre_pixels: true
  encoder: {class_path: pomdp_rl.networks.Convolutional, filters: [16, 16], kernels: [4, 3], strides: [4, 2]}
  hidden_sizes: [128]

evaluation: {episodes: 32, videos: false}
checkpoint: {replay: false}
