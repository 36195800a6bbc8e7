# Double fitted Q-iteration on Pong, with the ARM paper's settings.
# §6.3.1 says only that it is "a batch counterpart to double DQN".
extends: arm_pong.yaml             # ours: ARM's rounds and minibatches, for a fair comparison

model:
  class_path: pomdp_rl.algorithms.FQI
  gamma: 0.99                      # not in the paper; as for ARM
  learning_rate: 1.0e-4            # §6.1.1, Adam, constant
  n_step: 1                        # ours: as in dqn_pong.yaml
  double: true                     # §6.3.1
  dueling: false
  loss: huber                      # ours: as in dqn_pong.yaml
  encoder:                         # §6.1.1, ARM's network
    class_path: pomdp_rl.networks.Convolutional
    filters: [16, 32]
    kernels: [8, 4]
    strides: [4, 2]
  memory: null
  hidden_sizes: [256]
  epsilon_start: 1.0               # ours: as in dqn_pong.yaml
  epsilon_end: 0.01                # ours: as in dqn_pong.yaml
  epsilon_steps: 1000000           # ours: as in dqn_pong.yaml
