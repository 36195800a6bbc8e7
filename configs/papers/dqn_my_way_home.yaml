# Double DQN on ViZDoom's MyWayHome, with the ARM paper's settings.
extends: arm_my_way_home.yaml      # its task, inputs, length and minibatch (§6.1.2)

model:
  class_path: pomdp_rl.algorithms.DQN
  gamma: 0.99                      # not in the paper; as for ARM
  learning_rate: 1.0e-5            # §6.1.2, Adam, constant
  adam_betas: [0.9, 0.999]         # §6.1.2
  n_step: 5                        # §6.1.2
  double: true                     # §6.1.2
  dueling: false
  encoder:                         # §6.1.2, ARM's network
    class_path: pomdp_rl.networks.Convolutional
    filters: [32, 32, 32]
    kernels: [8, 4, 3]
    strides: [4, 2, 1]
    paddings: [0, 0, 1]
  memory: null
  hidden_sizes: [1024]
  target_update_steps: 30000       # §6.1.2, "update interval", read as environment steps
  steps_per_update: 4              # §6.1.2
  warmup_steps: 50000              # §6.1.2, "uniform initialization size"
  replay_steps: 240000             # §6.1.2; 5.1 GB when full
  epsilon_start: 1.0               # ours
  epsilon_end: 0.01                # §6.1.2
  epsilon_steps: 240000            # §6.1.2, "exploration period", read as following the warm-up

data:
  updates_per_round: null          # a round only sets how often metrics are written
  first_round_updates: null
