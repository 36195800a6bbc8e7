# PPO with a memory on POPGym's RepeatPreviousEasy: a minute on one core.
# Every value here is ours.
extends: ppo.yaml
total_steps: 163840

model:
  memory: {class_path: pomdp_rl.networks.GRU, size: 64}
  encoder: {class_path: pomdp_rl.networks.Dense, size: 16}
  hidden_sizes: [64]
  shared_trunk: true
  gamma: 0.0                       # an answer changes nothing that comes later
  learning_rate: 5.0e-3
  learning_rate_decay_fraction: 0.3
  rollout_steps: 51                # one episode
  sequence_length: 51
  epochs: 3
  entropy_weight: 0.05

data:
  env: popgym-RepeatPreviousEasy-v0
  num_envs: 64
  batch_size: 816
  steps_per_round: 16320

evaluation:
  every_steps: null
