# ARM for your own environment: add --data.env ID.
# Every value here is ours.
seed_everything: 0
total_steps: 300000
run_dir: null

model:
  class_path: pomdp_rl.algorithms.ARM
  gamma: 0.99
  learning_rate: 1.0e-3
  learning_rate_decay_fraction: 0.5
  td_lambda: 0.9                   # null for the paper's n_step returns and target network
  shared_trunk: true
  advantage_head: true
  regret_discount_power: 1.5       # the first rounds' regrets count for less
  hidden_sizes: [64, 64]
  memory: null
  normalise_observations: true
  normalise_values: true
  epsilon_start: 0.2               # ARM never retries an action that has no positive regret,
  epsilon_end: 0.02                # so training keeps a few uniform ones
  epsilon_steps: 100000

data:
  env: CartPole-v1
  env_kwargs: {}
  num_envs: 32
  frame_stack: 1
  action_history: 0
  batch_size: 256
  steps_per_round: 2048            # short rounds wear off the regret of early, wrong values sooner
  updates_per_round: 24

curriculum: null

evaluation:
  every_steps: 100000
  episodes: 100

trainer:
  accelerator: auto
