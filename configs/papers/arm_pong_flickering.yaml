# ARM on flickering Pong, with the paper's settings for Pong.
extends: arm_pong.yaml             # ours: all else as for plain Pong

data:
  wrappers:
    - class_path: pomdp_rl.envs.wrappers.Flicker
      probability: 0.5             # not in the paper; the code's, before frames are stacked
