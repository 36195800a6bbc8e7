# PPO with a memory on the T-Maze: seconds on one core. Change --model.memory to compare.
# Every value here is ours.
extends: ppo.yaml
total_steps: 180224                # 16,384 episodes

model:
  memory: {class_path: pomdp_rl.networks.LSTM, size: 32}
  encoder: {class_path: pomdp_rl.networks.Dense, size: 32}
  hidden_sizes: [32]
  shared_trunk: true
  learning_rate: 3.0e-3
  gamma: 0.99
  rollout_steps: 11                # one episode
  epochs: 4
  entropy_weight: 0.18             # or it learns to go right so firmly that it never tries an arm
  normalise_observations: false
  normalise_values: false

data:
  env: pomdp_rl/TMaze-v0
  env_kwargs: {length: 10}
  num_envs: 128
  batch_size: 352
  steps_per_round: 11264

evaluation:
  every_steps: null
