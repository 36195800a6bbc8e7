# ARM with a memory on POPGym's RepeatPreviousEasy: a minute on one core.
# Every value here is ours.
extends: arm.yaml
total_steps: 163840

model:
  memory: {class_path: pomdp_rl.networks.GRU, size: 64}
  encoder: {class_path: pomdp_rl.networks.Dense, size: 16}
  hidden_sizes: [64]
  gamma: 0.0                       # an answer changes nothing that comes later
  learning_rate: 5.0e-3
  learning_rate_decay_fraction: 0.3
  sequence_length: 17              # a third of an episode
  epsilon_start: 0.5
  epsilon_end: 0.2
  regret_discount_power: null
  normalise_observations: false
  normalise_values: false

data:
  env: popgym-RepeatPreviousEasy-v0
  num_envs: 64
  reward_scale: 48.0               # each answer then pays ±1
  batch_size: 408
  steps_per_round: 3264
  updates_per_round: 24

evaluation:
  every_steps: null
