# ARM with a memory on the T-Maze: seconds on one core. Change --model.memory to compare.
# Every value here is ours.
extends: arm.yaml
total_steps: 135168                # 12,288 episodes

model:
  memory: {class_path: pomdp_rl.networks.LSTM, size: 32}
  encoder: {class_path: pomdp_rl.networks.Dense, size: 32}
  hidden_sizes: [32]
  learning_rate: 5.0e-3
  td_lambda: 0.8
  sequence_length: 11              # one episode
  epsilon_start: 0.2
  epsilon_end: 0.05
  epsilon_steps: 60000
  regret_discount_power: null
  normalise_observations: false
  normalise_values: false

data:
  env: pomdp_rl/TMaze-v0
  env_kwargs: {length: 10}
  num_envs: 128
  reward_scale: 1.0
  batch_size: 352
  steps_per_round: 2816
  updates_per_round: 32

evaluation:
  every_steps: null
