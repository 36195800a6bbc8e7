# One recipe, with a memory, for any environment: add --data.env ID.
# Every value here is ours.
seed_everything: 0
total_steps: 1000000
run_dir: null

model:
  class_path: pomdp_rl.algorithms.HorizonPPO
  gamma: 0.99
  shorter_gammas: [0.0, 0.7, 0.93]
  gae_lambda: 0.95
  shorter_lambda: 0.8
  optimizer: muon
  learning_rate: ${sized:learning_rate,${total_steps}}
  adam_betas: [0.9, 0.99]
  learning_rate_decay_fraction: 0.6
  entropy_weight: 0.01
  barrier_weight: 0.02
  entropy_decay_fraction: 0.6
  drift_weight: 0.1
  final_sharpness: 4.0
  forecast_weight: 3.0
  forecast_reward: true
  value_lambda: ${sized:value_lambda,${total_steps}}
  initial_std: ${sized:initial_std,${total_steps}}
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

data:
  env: CartPole-v1
  env_kwargs: {}
  num_envs: ${sized:num_envs,${total_steps}}
  frame_stack: 1
  action_history: 1
  batch_size: ${sized:batch_size,${total_steps}}
  steps_per_round: ${sized:steps_per_round,${total_steps}}
  replay_storage: device

curriculum: null

evaluation:
  every_steps: 250000
  episodes: 100

trainer:
  accelerator: auto
