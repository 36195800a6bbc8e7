# Dueling double DQN on the Minecraft curriculum, with the ARM paper's settings.
extends: dqn_minecraft.yaml

model:
  dueling: true                    # §6.1.3
