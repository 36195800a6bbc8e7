# Recurrent PPO on CartPole with its velocities hidden: a first test of a memory.
# Every value here is ours.
extends: ppo.yaml
total_steps: 102400

model:
  memory:
    class_path: pomdp_rl.networks.LSTM
    size: 32
  hidden_sizes: [64]
  learning_rate: 4.0e-3

data:
  wrappers:
    - class_path: pomdp_rl.envs.wrappers.Mask
      hidden: [1, 3]
