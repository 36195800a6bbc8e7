# ARM on the Minecraft curriculum in the steps of the paper's fast schedule. Every value here is ours.
extends: arm_minecraft_quick.yaml
total_steps: 311296                # 152 rounds; the paper's five levels take 312,500

model:
  epsilon_steps: 250000

data:
  updates_per_round: 48

evaluation:
  every_steps: 155648
