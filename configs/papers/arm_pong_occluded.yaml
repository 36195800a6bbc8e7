# ARM on occluded Pong, with the paper's settings for Pong.
extends: arm_pong.yaml             # ours: all else as for plain Pong

data:
  env_kwargs:
    occluded: true                 # not in the text that we cite; the code's rectangle
