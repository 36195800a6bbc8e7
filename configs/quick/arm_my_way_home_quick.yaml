# ARM on ViZDoom's MyWayHome, with our settings: minutes on one core.
# The task is the paper's. What the agent sees and how it learns are ours.
extends: arm_health_gathering_quick.yaml
total_steps: 819200                # 100 rounds

model:
  gamma: 0.99
  learning_rate: 5.0e-4
  learning_rate_decay_fraction: 0.3
  td_lambda: null                  # a target network carries a rare reward further in a round
  n_step: 20
  tau: 0.05
  relative_bonus: true
  exploration_bonus: true          # without it, a run can stay at one or two wins a round
  encoder:
    filters: [16, 16]
    kernels: [4, 3]
    strides: [2, 2]
  hidden_sizes: [128]
  epsilon_start: 0.1
  epsilon_steps: 600000

data:
  env: pomdp_rl/MyWayHome-v0
  env_kwargs:
    size: 96
  wrappers:                        # it averages, where the task's own resizing makes noise of the walls' textures
    - {class_path: gymnasium.wrappers.ResizeObservation, shape: [24, 24]}
  frame_stack: 1
  action_history: 4
  reward_scale: 5
  batch_size: 64
  steps_per_round: 8192
  updates_per_round: 256

evaluation:
  episodes: 48
