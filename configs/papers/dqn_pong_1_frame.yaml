# Double DQN on Pong with one frame, with the ARM paper's settings.
extends: dqn_pong.yaml

data:
  frame_stack: 1                   # §4.1
