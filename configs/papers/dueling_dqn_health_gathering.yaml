# Dueling double DQN on ViZDoom's HealthGathering, with the ARM paper's settings.
extends: dqn_health_gathering.yaml

model:
  dueling: true                    # §6.1.2
