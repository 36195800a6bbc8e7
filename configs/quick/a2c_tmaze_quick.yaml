# A2C with a memory on the T-Maze: seconds on one core. Change --model.memory to compare.
# Every value here is ours.
extends: ppo_tmaze_quick.yaml
total_steps: 225280                # 20,480 episodes

model:
  class_path: pomdp_rl.algorithms.A2C
  memory: {class_path: pomdp_rl.networks.LSTM, size: 32}
  encoder: {class_path: pomdp_rl.networks.Dense, size: 32}
  hidden_sizes: [32]
  shared_trunk: true
  learning_rate: 3.0e-3
  learning_rate_decay_fraction: 0.3
  gamma: 0.99
  gae_lambda: 0.9
  rollout_steps: 11                # one episode
  entropy_weight: 0.5              # see ppo_tmaze_quick.yaml
  adam_betas: [0.5, 0.99]          # momentum would carry it past that weight
  normalise_advantages: true

data:
  num_envs: 32
