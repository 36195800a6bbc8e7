# ARM on Pong, with our settings. For the paper's one-frame task, add
# --data.frame_stack 1 --total_steps 1536000.
# The game is the paper's. What the agent sees and how it learns are ours.
seed_everything: 0
total_steps: 450560                # 220 rounds
run_dir: null

model:
  class_path: pomdp_rl.algorithms.ARM
  gamma: 0.97
  learning_rate: 5.0e-4
  learning_rate_decay_fraction: 0.4
  td_lambda: 0.9                   # in place of n_step and tau
  shared_trunk: true
  advantage_head: true
  relative_bonus: true
  regret_discount: 0.95
  normalise_pixels: true           # the ball is a speck on a fixed background
  encoder:
    class_path: pomdp_rl.networks.Convolutional
    filters: [16, 32]
    kernels: [6, 3]
    strides: [3, 2]
  hidden_sizes: [256]
  memory: null
  epsilon_start: 0.05              # ARM never retries an action that has no positive regret
  epsilon_end: 0.0
  epsilon_steps: 400000

data:
  env: pomdp_rl/Atari-v0
  env_kwargs:
    game: pong
    size: 42                       # pixels a side, grey
  num_envs: 16
  frame_stack: 4
  action_history: 0
  reward_scale: 3
  batch_size: 128
  steps_per_round: 2048
  updates_per_round: 48

evaluation:
  every_steps: null
  episodes: 8

trainer:
  accelerator: auto
