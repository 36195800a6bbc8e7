# What every method gets. Catch is a substitute for Pong.
total_steps: 65536

data:
  env: benchmarks.claims.catch:Catch-v0
  num_envs: 32
  batch_size: 128
  steps_per_round: 2048

model:
  gamma: 0.99
  n_step: 5
  hidden_sizes: [128]

evaluation: {episodes: 1000, videos: false}
checkpoint: {replay: false}
