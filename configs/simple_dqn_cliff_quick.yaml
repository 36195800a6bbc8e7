# Simple DQN (one frame) on Cliff Walking, with our settings: minutes on two cores.
extends: simple_dqn_basic_quick.yaml

data:
  env: pomdp_rl/CliffWalking-v0
