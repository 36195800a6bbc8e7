# Simple DQN (one frame) on Basic, with the paper's settings.
# Sections are those of Romac and Béraud, 2019 (arXiv 1903.04311). "Code" is their notebook.
seed_everything: 0
total_steps: 600000                # ours: the most that 15,000 episodes can take
run_dir: null

model:
  class_path: pomdp_rl.algorithms.DQN
  gamma: 0.99                      # Table 3; the code has 0.95
  learning_rate: 1.0e-4            # Table 3, Adam
  double: true                     # §4.1
  dueling: false                   # the paper's future work
  encoder:
    class_path: pomdp_rl.networks.Convolutional
    filters: [32, 64, 64]          # §4.1 misprints the second as 36; the code has 64
    kernels: [6, 6, 4]             # §4.1
    strides: [2, 2, 2]             # not in the paper; the code's
  memory: null
  hidden_sizes: [512]              # §4.1
  tau: 0.001                       # Table 3, whose formula has τ and 1 − τ swapped
  replay_steps: 200000             # Table 3
  steps_per_update: 4              # Table 3
  warmup_steps: 10000              # Table 3, "pre-training steps"
  epsilon_start: 1.0               # Table 3
  epsilon_end: 0.1                 # Table 3
  epsilon_steps: 200000            # Table 3; in the code they follow the warm-up

data:
  env: pomdp_rl/Basic-v0           # §4.2, played by our simulator
  env_kwargs:
    size: 60                       # Table 3, pixels a side
  total_episodes: 15000            # §4.3.1
  num_envs: 1
  greyscale: true                  # Table 3
  frame_stack: 1                   # §4.1
  action_history: 0
  batch_size: 32                   # Table 3
  steps_per_round: 2000            # ours: only how often metrics are written

curriculum: null

measurements:
  window_episodes: 50              # §4.3
  histogram_steps: 10000           # Appendix B; the interval is ours
  milestones: [5000, 10000, 15000] # §4.3.1, in episodes
  milestone_repeats: 3             # §4.3
  milestone_episodes: 100          # §4.3

evaluation:                        # ours
  every_steps: 50000
  episodes: 100

trainer:
  accelerator: auto
