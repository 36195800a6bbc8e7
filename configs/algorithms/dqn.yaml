# DQN for your own environment: add --data.env ID.
# Every value here is ours.
seed_everything: 0
total_steps: 150000
run_dir: null

model:
  class_path: pomdp_rl.algorithms.DQN
  gamma: 0.99
  learning_rate: 1.0e-3
  learning_rate_decay_fraction: 0.7
  n_step: 5
  double: true
  dueling: true
  memory: null
  sequence_length: 16              # with a memory
  normalise_observations: true
  normalise_values: true
  hidden_sizes: [64, 64]
  tau: 0.02
  replay_steps: 100000
  steps_per_update: 16
  warmup_steps: 2000
  epsilon_start: 1.0
  epsilon_end: 0.05
  epsilon_steps: 40000

data:
  env: CartPole-v1
  env_kwargs: {}
  num_envs: 16
  frame_stack: 1
  action_history: 0
  batch_size: 128
  steps_per_round: 4000

curriculum: null

evaluation:
  every_steps: 50000
  episodes: 100

trainer:
  accelerator: auto
