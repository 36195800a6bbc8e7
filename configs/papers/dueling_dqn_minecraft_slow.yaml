# Dueling double DQN on the slow Minecraft curriculum, with the ARM paper's settings.
extends: dqn_minecraft_slow.yaml

model:
  dueling: true                    # §6.1.3
