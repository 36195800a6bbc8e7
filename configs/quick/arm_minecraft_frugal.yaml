# ARM on the Minecraft curriculum in the steps of the paper's fast schedule. Every value here is ours.
extends: arm_minecraft_quick.yaml
total_steps: 311296                # 304 rounds; the paper's five levels take 312,500

model:
  epsilon_steps: 250000

data:
  batch_size: 256
  updates_per_round: 24
  first_round_updates: 64

curriculum:
  steps_per_level: 60000           # at the most

evaluation:
  every_steps: 155648
