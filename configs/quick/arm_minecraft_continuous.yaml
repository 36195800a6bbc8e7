# ARM on the Minecraft curriculum, walking and turning as a player does. Every value here is ours.
extends: arm_minecraft_quick.yaml
total_steps: 983040                # 240 rounds

model:
  gamma: 0.99
  learning_rate: 1.0e-3
  relative_bonus: false
  loss: squared
  epsilon_start: 0.05
  epsilon_steps: 800000

data:
  env_kwargs:
    movement: continuous
  num_envs: 64
  reward_scale: 1
  steps_per_round: 4096
  updates_per_round: 56

curriculum:
  levels: [{level: 1}, {level: 2}, {level: 3}, {level: 4}, {level: 5}]
  review: 0.5

evaluation:
  every_steps: 491520
