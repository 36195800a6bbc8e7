# Dueling DQN with a memory on the T-Maze: seconds on one core.
extends: dqn_tmaze_quick.yaml

model:
  dueling: true
