# ARM with an external memory on the T-Maze of length 100, by way of shorter ones: minutes on one core.
# Every value here is ours. At length 100 alone, exploration hardly ever reaches an arm in time.
extends: arm_tmaze_quick.yaml
total_steps: 563200

model:
  memory: {class_path: pomdp_rl.networks.MQN, size: 16, span: 100}
  sequence_length: 101             # one episode
  learning_rate_decay_fraction: 0.6
  epsilon_end: 0.002               # one stray step loses the episode
  epsilon_steps: 180000

data:
  env_kwargs: null
  num_envs: 64

curriculum:
  levels: [{length: 10}, {length: 20}, {length: 45}, {length: 100}]
  steps_per_level: 112640
  review: 0.8                      # of episodes, which at the end is half of the steps
