# ARM on Pong, with the paper's settings.
# Sections are those of Jin et al., 2017 (arXiv 1710.11424). "Code" is its authors' arm-pytorch.
seed_everything: 0
total_steps: 10000000              # not in the paper's text; the code's
run_dir: null

model:
  class_path: pomdp_rl.algorithms.ARM
  gamma: 0.99                      # not in the paper; the code's
  learning_rate: 1.0e-4            # §6.1.1, Adam, constant
  adam_betas: [0.9, 0.999]         # §6.1.1
  n_step: 1                        # not in the paper; the code's
  tau: 0.01                        # §6.1.1, after every update (Eq. 16)
  encoder:
    class_path: pomdp_rl.networks.Convolutional
    filters: [16, 32]              # §6.1.1
    kernels: [8, 4]                # §6.1.1
    strides: [4, 2]                # §6.1.1
  hidden_sizes: [256]              # §6.1.1
  memory: null                     # §4, feedforward

data:
  env: pomdp_rl/Atari-v0           # §6.1.1: every 4th frame, in grey
  env_kwargs:
    game: pong                     # §4.1
    size: 84                       # not in the paper; the code's, in pixels a side
  reward_sign: true                # not in the paper; the code's
  terminal_on_life_loss: true      # not in the paper; the code's
  num_envs: 20                     # ours: 625 steps of each in a round
  num_workers: 4                   # ours
  frame_stack: 4                   # §4.1
  action_history: 0                # §4, frames only
  batch_size: 32                   # §6.1.1
  steps_per_round: 12500           # §6.1.1, "sampling batch size"
  updates_per_round: 3000          # §6.1.1
  first_round_updates: 4000        # §6.1.1

curriculum: null

evaluation:                        # ours
  every_steps: 500000
  episodes: 20

trainer:
  accelerator: auto
