# Dueling double DQN on ViZDoom's MyWayHome, with the ARM paper's settings.
extends: dqn_my_way_home.yaml

model:
  dueling: true                    # §6.1.2
