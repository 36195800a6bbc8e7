# ARM on the Minecraft curriculum in the steps of the paper's fast schedule. Every value here is ours.
extends: arm_minecraft_quick.yaml
total_steps: 311296                # 152 rounds; the paper's five levels take 312,500

model:
  gamma: 0.97                      # wandering costs more
  td_lambda: 0.7
  epsilon_start: 0.02
  epsilon_steps: 250000

data:
  num_envs: 32
  steps_per_round: 2048
  updates_per_round: 64

curriculum:
  mastery: 0.8                     # leaves more steps for the last level

evaluation:
  every_steps: 155648
