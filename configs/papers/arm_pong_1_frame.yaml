# ARM on Pong with one frame, with the paper's settings.
extends: arm_pong.yaml

data:
  frame_stack: 1                   # §4.1
