# ARM on ViZDoom's MyWayHome, with the paper's settings.
# Sections are those of Jin et al., 2017 (arXiv 1710.11424). "Code" is its authors' arm-pytorch.
seed_everything: 0
total_steps: 2000000               # not in the paper's text; the code's
run_dir: null

model:
  class_path: pomdp_rl.algorithms.ARM
  gamma: 0.99                      # not in the paper; the code's
  learning_rate: 1.0e-5            # §6.1.2, Adam, constant
  adam_betas: [0.9, 0.999]         # §6.1.2
  n_step: 5                        # §6.1.2
  tau: 0.01                        # §6.1.2, after every update (Eq. 16)
  encoder:
    class_path: pomdp_rl.networks.Convolutional
    filters: [32, 32, 32]          # §6.1.2
    kernels: [8, 4, 3]             # §6.1.2
    strides: [4, 2, 1]             # §6.1.2
    paddings: [0, 0, 1]            # not in the paper; the code's
  hidden_sizes: [1024]             # §6.1.2
  memory: null                     # §4, feedforward

data:
  env: pomdp_rl/MyWayHome-v0       # §4.2
  env_kwargs:
    size: 84                       # §6.1.2, pixels a side, RGB
  reward_scale: 1.0                # §6.1.2
  num_envs: 20                     # ours: 625 steps of each in a round
  num_workers: 4                   # ours
  frame_stack: 4                   # §6.1.2
  action_history: 0                # §4.2, "only visual input"
  batch_size: 32                   # §6.1.2
  steps_per_round: 12500           # §6.1.2, "sampling batch size"
  updates_per_round: 3000          # §6.1.2
  first_round_updates: 4000        # §6.1.2

curriculum: null

evaluation:                        # ours
  every_steps: 100000
  episodes: 50

trainer:
  accelerator: auto
