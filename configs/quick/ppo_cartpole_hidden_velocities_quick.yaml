# Recurrent PPO on CartPole with its velocities hidden: a first test of a memory.
# Every value here is ours.
extends: ppo.yaml
total_steps: 122880                # 30 rounds

model:
  memory:
    class_path: pomdp_rl.networks.LSTM
    size: 64
  hidden_sizes: [64]
  gamma: 0.99
  rollout_steps: 32
  epochs: 10
  clip: 0.1
  learning_rate_decay_fraction: 0.7
  normalise_advantages: false      # see a2c.yaml
  max_grad_norm: 0.2               # against the spike of a rare failure

data:
  num_envs: 16
  wrappers:
    - class_path: pomdp_rl.envs.wrappers.Mask
      hidden: [1, 3]
