# Regret matching on the default's parts, for any task with discrete actions: add --data.env ID.
# Every value here is ours.
extends: default.yaml

model:
  class_path: pomdp_rl.algorithms.HorizonARM
  regret_discount: 0.9
  hold_weight: 0.1
  uniform_share: 0.05
  gamma: 0.99
  shorter_gammas: [0.0, 0.7, 0.93]
  gae_lambda: 0.95
  shorter_lambda: 0.8
  optimizer: muon
  learning_rate: ${sized:learning_rate,${total_steps}}
  adam_betas: [0.9, 0.99]
  learning_rate_decay_fraction: 0.6
  entropy_decay_fraction: 0.6
  forecast_weight: 3.0
  forecast_reward: true
  value_lambda: ${sized:value_lambda,${total_steps}}
  joint_choice: true
  tally: true
  exploration_bonus: true
  rollout_steps: ${sized:rollout_steps,${total_steps}}  # of each environment
  epochs: ${sized:epochs,${total_steps}}
  context_steps: 256
  memory:
    class_path: pomdp_rl.networks.AttentiveLRU
  hidden_sizes: [96]
  centre_pixels: true
  normalise_observations: true
  normalise_values: true
