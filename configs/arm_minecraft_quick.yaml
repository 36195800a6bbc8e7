# ARM on the Minecraft curriculum, with our settings: minutes on two cores.
# Every value here is ours, and departs from the paper's config.
extends: arm_minecraft.yaml
total_steps: 737280                # 180 rounds

model:
  learning_rate: 1.0e-3
  learning_rate_decay_fraction: 0.5
  td_lambda: 0.8                   # in place of n_step and tau
  shared_trunk: true
  advantage_head: true
  centre_pixels: true
  encoder:
    filters: [16]
    kernels: [4]
    strides: [4]
    paddings: [0]
  hidden_sizes: [256, 256]
  epsilon_start: 0.05              # ARM never retries an action that has no positive regret
  epsilon_end: 0.0
  epsilon_steps: 600000

data:
  env_kwargs:
    size: 24
  num_envs: 64
  frame_stack: 2
  action_history: 8                # lava within two cells is below the view
  batch_size: 128
  steps_per_round: 4096
  updates_per_round: 56
  first_round_updates: null

curriculum:
  steps_per_level: null
  mastery: 0.95                    # of the last 100 episodes
  review: 0.5

evaluation:
  every_steps: 368640
  episodes: 200
