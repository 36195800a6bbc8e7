# Double DQN on Pong, with the ARM paper's settings.
# §6.1.1 takes "the tuned hyperparameters" from another paper, and does not list them.
extends: arm_pong.yaml             # its game, inputs, length and minibatch (§6.1.1)

model:
  class_path: pomdp_rl.algorithms.DQN
  gamma: 0.99                      # not in the paper; as for ARM
  learning_rate: 1.0e-4            # §6.1.1, Adam, constant
  n_step: 1                        # ours: the usual value
  double: true                     # §4.1
  dueling: false
  loss: huber                      # ours: the usual one on Atari
  encoder:                         # §6.1.1, ARM's network
    class_path: pomdp_rl.networks.Convolutional
    filters: [16, 32]
    kernels: [8, 4]
    strides: [4, 2]
  memory: null
  hidden_sizes: [256]
  target_update_steps: 30000       # ours: the usual value, which §6.1.2 has for Doom
  steps_per_update: 4              # §6.1.1
  warmup_steps: 50000              # ours: the usual value, which §6.1.2 has for Doom
  replay_steps: 1000000            # ours: the usual value; 7.1 GB when full
  epsilon_start: 1.0               # ours: the usual value
  epsilon_end: 0.01                # ours: the usual value, which §6.1.2 has for Doom
  epsilon_steps: 1000000           # ours: the usual value

data:
  updates_per_round: null          # a round only sets how often metrics are written
  first_round_updates: null
