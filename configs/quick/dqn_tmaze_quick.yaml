# DQN with a memory on the T-Maze: seconds on one core. Change --model.memory to compare.
# Every value here is ours.
extends: dqn.yaml
total_steps: 56320                 # 5,120 episodes

model:
  memory: {class_path: pomdp_rl.networks.LSTM, size: 32}
  encoder: {class_path: pomdp_rl.networks.Dense, size: 32}
  hidden_sizes: [32]
  learning_rate: 5.0e-3
  learning_rate_decay_fraction: 0.3
  n_step: 1
  tau: 0.1
  sequence_length: 11
  burn_in: 11                      # so that every sequence starts with its episode
  replay_steps: 20000
  steps_per_update: 64
  warmup_steps: 704
  epsilon_end: 0.1
  epsilon_steps: 10000
  normalise_observations: false
  normalise_values: false

data:
  env: pomdp_rl/TMaze-v0
  env_kwargs: {length: 10}
  num_envs: 64
  reward_scale: 1.0
  batch_size: 32                   # sequences
  steps_per_round: 7040

evaluation:
  every_steps: null
