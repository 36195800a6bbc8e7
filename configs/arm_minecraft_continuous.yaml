# ARM on the Minecraft curriculum, walking and turning as a player does. Every value here is ours.
extends: arm_minecraft_quick.yaml
total_steps: 983040                # 240 rounds

model:
  epsilon_steps: 800000

data:
  env_kwargs:
    movement: continuous

curriculum:
  mastery: 0.9

evaluation:
  every_steps: 491520
