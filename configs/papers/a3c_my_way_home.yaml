# A3C on ViZDoom's MyWayHome, with the ARM paper's settings.
extends: arm_my_way_home.yaml      # its task, inputs and length (§6.1.2)

model:
  class_path: pomdp_rl.algorithms.A3C
  gamma: 0.99                      # not in the paper; as for ARM
  learning_rate: 1.0e-5            # §6.1.2, Adam, constant
  adam_betas: [0.9, 0.999]         # §6.1.2
  rollout_steps: 40                # §6.1.2, n; a gradient is of these steps, not of 32
  gae_lambda: 1.0                  # §6.1.2, n-step returns
  entropy_weight: 0.01             # §6.1.2, β
  max_grad_norm: 5.0               # §6.1.2
  value_weight: 0.5                # ours: the usual value
  shared_trunk: true               # ours: as is usual
  encoder:                         # §6.1.2, ARM's network
    class_path: pomdp_rl.networks.Convolutional
    filters: [32, 32, 32]
    kernels: [8, 4, 3]
    strides: [4, 2, 1]
    paddings: [0, 0, 1]
  memory: null
  hidden_sizes: [1024]

data:
  num_workers: 16                  # §6.1.2
  num_envs: 16                     # one for each worker
  updates_per_round: null          # a round only sets how often metrics are written
  first_round_updates: null
