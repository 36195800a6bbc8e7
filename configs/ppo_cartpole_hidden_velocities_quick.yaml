# Recurrent PPO on CartPole with its velocities hidden: a first test of a memory.
# Every value here is ours.
extends: ppo.yaml
total_steps: 163840                # 40 rounds

model:
  memory:
    class_path: pomdp_rl.networks.LSTM
    size: 64
  hidden_sizes: [64]
  gamma: 0.99
  gae_lambda: 0.95
  learning_rate: 3.0e-3
  learning_rate_decay_fraction: 0.7
  normalise_advantages: false      # see a2c.yaml
  max_grad_norm: null

data:
  wrappers:
    - class_path: pomdp_rl.envs.wrappers.Mask
      hidden: [1, 3]
