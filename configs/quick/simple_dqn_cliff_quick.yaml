# Simple DQN (one frame) on Cliff Walking, with our settings: minutes on two cores.
extends: simple_dqn_basic_quick.yaml
total_steps: 160000                # the first wins come by chance, and late

model:
  gamma: 0.8
  double: false                    # its optimism about rare states finds the 10-step way, not a 12
  tau: 0.05
  epsilon_end: 0.5                 # keeps trying the shorter ways once a way is found
  epsilon_steps: 30000
  replay_steps: ${total_steps}     # early steps cover the lanes that the first wins did not take

data:
  env: pomdp_rl/CliffWalking-v0

evaluation:
  every_steps: 80000
