# ARM with an external memory on the T-Maze of length 100, after length 10: a minute on one core.
# Every value here is ours. At length 100 alone, exploration hardly ever reaches an arm in time.
extends: arm_tmaze_quick.yaml
total_steps: 337920

model:
  memory: {class_path: pomdp_rl.networks.MQN, size: 16, span: 100}
  learning_rate_decay_fraction: 0.6
  epsilon_end: 0.005               # one stray step loses the episode
  epsilon_steps: 135168

data:
  env_kwargs: null
  num_envs: 64

curriculum:
  levels: [{length: 10}, {length: 100}]
  steps_per_level: 135168
  review: 0.8                      # of episodes, which is about a third of the steps
