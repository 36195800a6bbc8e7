# ARM on ViZDoom's HealthGathering, with our settings: minutes on two cores.
# The task is the paper's. What the agent sees and how it learns are ours.
seed_everything: 0
total_steps: 307200                # 150 rounds
run_dir: null

model:
  class_path: pomdp_rl.algorithms.ARM
  gamma: 0.98
  learning_rate: 1.0e-3
  learning_rate_decay_fraction: 0.5
  td_lambda: 0.8                   # in place of n_step and tau
  shared_trunk: true
  advantage_head: true
  centre_pixels: true
  encoder:
    class_path: pomdp_rl.networks.Convolutional
    filters: [16, 16]
    kernels: [4, 3]
    strides: [4, 2]
    paddings: [0, 0]
  hidden_sizes: [128]
  memory: null
  epsilon_start: 0.05              # ARM never retries an action that has no positive regret
  epsilon_end: 0.0
  epsilon_steps: 250000

data:
  env: pomdp_rl/HealthGathering-v0
  env_kwargs:
    size: 44                       # pixels a side, RGB
  num_envs: 16
  frame_stack: 2
  action_history: 2
  reward_scale: 0.01               # as in the paper, §6.1.2
  batch_size: 128
  steps_per_round: 2048
  updates_per_round: 32

evaluation:
  every_steps: null
  episodes: 25

trainer:
  accelerator: auto
