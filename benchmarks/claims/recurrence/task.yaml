# What every method gets. Level 1, a search for the gold, is a substitute for MyWayHome.
# On level 3 alone, neither ARM nor A2C learns anything in these steps.
total_steps: 131072

data:
  env: pomdp_rl/Curriculum-v0
  env_kwargs: {level: 1, size: 24}
  num_envs: 32
  frame_stack: 2
  batch_size: 128
  steps_per_round: 4096

model:
  gamma: 0.99
  centre_pixels: true
  encoder: {class_path: pomdp_rl.networks.Convolutional, filters: [16], kernels: [4], strides: [4]}
  hidden_sizes: [128]

evaluation: {episodes: 200, videos: false}
checkpoint: {replay: false}
