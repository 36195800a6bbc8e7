# Double DQN on occluded Pong, with the ARM paper's settings for Pong.
extends: dqn_pong.yaml             # ours: all else as for plain Pong

data:
  env_kwargs:
    occluded: true                 # not in the text that we cite; the code's rectangle
